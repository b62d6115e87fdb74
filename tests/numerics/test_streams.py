import numpy as np
import pytest
from scipy import stats

from bayesadapt.numerics import streams

FALSE_ALARM = 1e-4


def normals(key, size):
    streams.fill_normal(np.uint64(key), out := np.full(size, np.nan))
    return out


def test_words_follow_the_definition_in_whole_numbers():
    state = 1234567
    for i in range(5):
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        assert streams.word(np.uint64(1234567), i) == z ^ z >> 31


def test_normals_are_box_and_mullers_to_single_precision():
    words = np.array([streams.word(np.uint64(7), i) for i in range(500)], np.uint64)
    first, second = words.view(np.int32).reshape(2, -1)
    radius = np.sqrt(-2 * np.log(((first & 0x7FFFFFFF) + 0.5) / 2**31))
    exact = radius * np.exp(2j * np.pi * second / 2**32)
    error = 1e-6 * radius + 1e-7 / radius  # a radius near zero comes from a number near one
    assert (np.abs(normals(7, (2, 500)) - [exact.real, exact.imag]) < error).all()


@pytest.mark.parametrize("size", [1, 2, 1023, 1025])
def test_every_entry_is_filled(size):
    assert len(np.unique(normals(3, size))) == size and np.isfinite(normals(3, size)).all()


def test_normals_have_the_law_and_no_correlation_at_any_lag():
    x = normals(0, 2**21)
    edges = np.r_[-np.inf, np.linspace(-4.2, 4.2, 85), np.inf]
    expected = len(x) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(x, edges)[0], expected).pvalue > FALSE_ALARM
    for values in (x, (x**2 - 1) / 2**0.5):
        products = np.fft.irfft(np.abs(np.fft.rfft(values)) ** 2)[1:5000] / len(x) ** 0.5
        assert np.abs(products).max() < stats.norm.isf(FALSE_ALARM / 2 / len(products))


def test_uniforms_have_the_law():
    values = [streams.uniform(np.uint64(0), i) for i in range(20_000)]
    assert stats.kstest(values, "uniform").pvalue > FALSE_ALARM

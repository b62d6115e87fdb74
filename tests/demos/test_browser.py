"""The served demos, in a browser that may reach nothing but their server."""

import http.client
import ipaddress
import re

import psutil
import pytest
from PIL import Image

from bayesadapt import demos

PATIENCE = 180_000  # milliseconds, for a busy machine; speed is the benchmark's business


@pytest.fixture
def page(browser, server):
    page, strays, errors = browser.new_page(), [], []
    page.set_default_timeout(PATIENCE)

    def refuse(route):
        strays.append(route.request.url)
        route.abort()

    def note_socket(socket):
        if not socket.url.startswith(server.root.replace("http", "ws")):
            strays.append(socket.url)

    page.route(re.compile(f"^(?!{re.escape(server.root)})"), refuse)
    page.on("websocket", note_socket)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert strays == []
    assert errors == []


def shown(page, name):
    """The demo's picture, once the browser has decoded it and typeset the text below."""
    page.get_by_role("heading", name="Exercises").wait_for()
    page.locator(".katex").first.wait_for()
    picture = page.get_by_alt_text(demos.load(name).title)
    picture.evaluate("image => image.decode()")
    return picture


def download(page, label):
    with page.expect_download() as event:
        page.get_by_text(label, exact=True).click()
    return event.value


def drive(page, name):
    """Move the first slider, see the picture change, and save a handout."""
    control = next(iter(demos.load(name).controls.values()))
    picture = shown(page, name)
    source, pixels = picture.get_attribute("src"), picture.screenshot()

    page.get_by_role("slider").first.press("ArrowRight")
    moved = control.values[control.values.index(control.default) + 1]
    page.get_by_alt_text(f"{control.label}: {moved},").wait_for()
    assert shown(page, name).get_attribute("src") != source
    assert picture.screenshot() != pixels

    handout = download(page, "PDF")
    assert handout.suggested_filename == f"{name}.pdf"
    assert handout.path().read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("name", [name for name in demos.NAMES if name != "contraction"])
def test_a_slider_changes_the_picture(page, server, name):
    page.goto(f"{server.root}?demo={name}")
    drive(page, name)


def test_the_contents_lead_to_the_contraction_and_its_animation(page, server):
    page.goto(f"{server.root}?demo=no-such-demo")
    page.get_by_role("link", name=demos.load("contraction").title).click()
    drive(page, "contraction")
    with Image.open(download(page, "Animation").path()) as animation:
        assert animation.n_frames == len(demos.load("contraction").controls["n"].values)


def test_the_server_uses_loopback_alone(server):
    assert f"{server.root}?demo=gibbs" in server.line
    process = psutil.Process(server.pid)
    sockets = [s for p in (process, *process.children(True)) for s in p.net_connections()]
    listening = [tuple(s.laddr) for s in sockets if s.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", server.port)]
    assert all(ipaddress.ip_address(s.raddr.ip).is_loopback for s in sockets if s.raddr)


@pytest.mark.parametrize(("host", "status"), [("localhost", 200), ("elsewhere.invalid", 400)])
def test_the_server_answers_only_to_its_own_names(server, host, status):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("GET", "/", headers={"Host": f"{host}:{server.port}"})
    assert connection.getresponse().status == status
    connection.close()

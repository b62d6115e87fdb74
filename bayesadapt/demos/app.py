# The marimo app. The address's ?demo=NAME picks the demo; without it the app lists them all.
# mypy: allow-untyped-defs
import marimo

app = marimo.App(width="medium", app_title="bayesadapt demos")


@app.cell
def _():
    import marimo as mo

    from bayesadapt import demos
    from bayesadapt.demos import page

    name = mo.query_params().get("demo")
    mo.stop(name not in demos.NAMES, page.contents())
    controls = page.controls(name)
    mo.output.replace(page.header(name, controls))
    return controls, mo, name, page


@app.cell
def _(controls, mo, name, page):
    mo.output.replace(page.figure(name, controls.value))
    return


@app.cell
def _(mo, name, page):
    mo.output.replace(page.guidance(name))
    return

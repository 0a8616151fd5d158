"""The console and the notebook's view, in headless Chromium with software WebGL."""

import base64
import gzip
import io
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from geomd import Client
from oracles import bundles
from PIL import Image
from support.client import Upload
from support.daemon import Daemon
from support.places import ROOT
from support.raw import eventually, job_state, slow_call
from support.shapes import box, cube

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=document.title=1> it's"
SCAN = f"x,y,z,{MARKUP}\n0,0,3,1\n0.5,0.5,0.75,2\n"
UTM = np.array([476_000.001, 4_205_000.002, 100])
DROP = "text => { const data = new DataTransfer(); data.items.add(new File([text], 'scan.csv')); return data }"


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--enable-unsafe-swiftshader"]
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture(scope="module")
def signed_in(browser, tmp_path_factory):
    """A page that has signed in by keyboard, and its daemon."""
    tokens = tmp_path_factory.mktemp("console") / "tokens"
    tokens.write_text("secret\n")
    with Daemon("--token-file", tokens, headers={"Authorization": "Bearer secret"}) as daemon:
        page, faults = browser.new_page(viewport={"width": 1200, "height": 640}, reduced_motion="reduce"), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.removeprefix("blob:").startswith(daemon.url) or faults.append(sent))
        page.goto(daemon.url)
        expect(page.locator("#token")).to_be_focused()
        page.keyboard.type("secret\n")
        expect(page.locator("#device")).to_contain_text(daemon.status()["device_name"])
        expect(page.locator("#method")).to_have_value("")
        yield page, daemon, faults
        page.close()


@pytest.fixture
def console(signed_in):
    """With no objects. Afterwards, nothing may have gone wrong or gone abroad."""
    page, daemon, faults = signed_in
    yield page, daemon
    assert page.title() == "geomd" and not faults
    for entry in daemon.list()["objects"]:
        daemon.delete(object=entry["handle"])


def tab_to(page, selector):
    for _ in range(80):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    raise AssertionError(f"the keyboard cannot reach {selector}")


def add(page, files):
    as_bytes = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
    page.set_input_files("#files", [{"name": name, "mimeType": "", "buffer": it} for name, it in as_bytes.items()])


def choose(page, method, **labels):
    page.select_option("#method", method)
    for name, label in labels.items():
        page.select_option(f"#call [name={name}]", label=label)


def run(page, title):
    page.click("#run")
    expect(page.locator("#result-title")).to_have_text(title)


def downloaded(page, button):
    with page.expect_download() as download:
        page.locator(button).press("Enter")
    return Upload(download.value.suggested_filename, download.value.path().read_bytes())


def show(page, daemon, thing, name):
    daemon.put(object=thing, name=name)
    page.locator("#objects button", has_text=name).click()
    expect(page.locator("#result-title")).to_have_text(name)


def pixels(view):
    """What the canvas holds once it has been drawn, as RGBA."""
    script = "canvas => new Promise(done => requestAnimationFrame(() => done(canvas.toDataURL())))"
    png = base64.b64decode(view.locator(".scene").evaluate(script).split(",")[1])
    return np.array(Image.open(io.BytesIO(png))).astype(int)


def click_on(view, chosen):
    """Clicks amid the chosen pixels, and gives what the view says is there."""
    y, x = np.argwhere(chosen).mean(axis=0)
    view.locator(".scene").click(position={"x": x, "y": y})
    return dict(zip(*(view.locator(f".readout {tag}").all_inner_texts() for tag in ("dt", "dd"))))


def is_yellow(image):
    return (image[..., 0] > 2 * image[..., 2]) & (image[..., 1] > 2 * image[..., 2]) & (image[..., 0] > 120)


def test_from_files_to_a_view_a_download_and_the_same_call_elsewhere(console):
    page, daemon = console
    page.select_option("#method", "project_points")
    add(page, {f"{MARKUP}.stl": daemon.get(object=cube(), format="stl").content})
    expect(page.locator("#objects")).to_contain_text(f"{MARKUP}.stl")
    page.dispatch_event("body", "drop", {"dataTransfer": page.evaluate_handle(DROP, SCAN)})
    expect(page.locator("#summary")).to_contain_text("<img src=x")
    expect(page.locator(".legend")).to_contain_text("<img src=x")
    eventually(lambda: page.locator("#objects img").evaluate_all("all => all.map(it => it.naturalWidth)") == [128] * 2)
    assert page.input_value("[name=target]") == page.input_value("[name=at]") == ""

    page.focus("#method")
    for selector, keys in [("[name=target]", "<"), ("[name=at]", "sc"), ("summary", "\n"), ("[name=sign]", "nor")]:
        tab_to(page, selector)
        page.keyboard.type(keys)
    run(page, "project_points of scan.csv")
    expect(page.locator("#summary")).to_contain_text("min -0.25 · max 2")
    expect(page.locator(".legend b")).to_have_text("distance")
    saved = downloaded(page, "#download")
    assert saved.name == "project_points of scan.csv" and daemon.get(object=saved)["distance"].tolist() == [2, -0.25]

    env = os.environ | {"GEOMD_TOKEN": "secret", "PYTHONPATH": str(ROOT / "client" / "python"), "no_proxy": "*"}
    page.click("#copy-curl")
    printed = subprocess.check_output(["sh", "-c", page.inner_text("#snippet")], env=env)
    assert json.loads(printed)["result"]["distance"] == [2, -0.25]
    page.click("#copy-python")
    assert b"-0.25" in subprocess.check_output([sys.executable, "-c", page.inner_text("#snippet")], env=env)


def test_every_form_offers_only_what_fits_and_errors_are_shown(console):
    page, daemon = console
    kinds = {daemon.store(thing): kind for kind, thing in [("mesh", cube()), ("grid", {"values": np.ones((2, 2))})]}
    expect(page.locator("#objects li", has_text=re.compile(r"(mesh|grid) \("))).to_have_count(2)
    forms = page.locator("#method").evaluate("""methods => [...methods.options].slice(1).map(({ value }) => {
        methods.value = value;
        methods.onchange();
        const inputs = [...document.querySelectorAll("#fields [name]:not([type=checkbox])")];
        return [value, inputs.map(it => [it.name, it.value, [...it.options ?? []].map(option => option.value)])];
    })""")
    paths = daemon.http.get("/openapi.json").json()["paths"]
    assert len(forms) == sum(path.get("post", {}).get("x-geomd-computes", False) for path in paths.values())
    for method, inputs in forms:
        assert not any(value for _, value, _ in inputs)
        offered = {name: {kinds[it] for it in options if it in kinds} for name, _, options in inputs}
        fields = paths[f"/v1/{method}"]["post"]["requestBody"]["content"]["application/json"]["schema"]["properties"]
        for name, field in fields.items():
            assert "x-geomd-kinds" not in field or offered[name] == {"mesh", "grid"} & set(field["x-geomd-kinds"])

    choose(page, "sky_view", scene="Type a value…")
    page.get_by_label("scene: a name").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text(f'"{MARKUP}" is not a handle')


def test_files_in_other_units_are_read_again_into_the_form(console):
    page, daemon = console
    part = box([0.3, 0.2, 0.1])
    scan = daemon.sample(mesh=part, spacing=0.03)["points"] * 1000
    files = {"part.stl": part, "scan.csv": scan}
    add(page, {name: daemon.get(object=thing, format=name[-3:]).content for name, thing in files.items()})
    choose(page, "inspect", part="part.stl", scan="scan.csv")
    page.fill("#call [name=tolerance]", "0.001")
    for name, units in (("scan.csv", "mm"), ("part.stl", "m")):
        page.click("#run")
        expect(page.get_by_role("alert")).to_contain_text(f"read {name} again")
        page.fill("#file-options [name=units]", units)
        page.click("#reread")
        expect(page.locator(f"#call [name={name[:4]}] :checked")).to_have_text(f"{name} (units {units})")
    run(page, "inspect of scan.csv (units mm)")


def test_file_options_sidecars_joins_tables_and_warnings(console):
    page, daemon = console
    image = daemon.get(object={"values": np.zeros((3, 4), "u1")}, format="png").content
    numbered = "".join(f"{row + 1},{row * 0.5 + 7},{row % 2 + 0.5},9.5\n" for row in range(8))
    add(page, {"ids.csv": numbered, "map.pgw": "2\n0\n0\n-2\n11\n21\n", "map.png": image})
    expect(page.get_by_role("alert")).to_contain_text("ids.csv")
    expect(page.locator("#summary")).to_contain_text("11, 21")
    expect(page.locator("[name=columns]")).to_be_focused()
    page.fill("[name=units]", "mm")
    page.fill("[name=columns]", "id,y,x,z")
    page.click("#reread")
    expect(page.locator("#summary")).to_contain_text("1.5, 10.5, 9.5")
    assert "unitsmm" in page.text_content("#summary") and page.input_value("[name=units]") == ""

    for name, height in (("a", 1.0), ("b", 3.0)):
        daemon.put(object={"points": np.eye(3), "zone": [name] * 3, "height": [height] * 3}, name=name)
    choose(page, "summarize", object="a", zones="Type a value…")
    page.get_by_label("zones: a name").fill("zone")
    page.get_by_label("+ Join another to object").click()
    page.get_by_label("Another for object").select_option(label="b")
    run(page, "summarize of a")
    expect(page.locator("#stage tr")).to_have_count(3)
    head, *rows = (row.split("\t") for row in page.locator("#stage tr").all_inner_texts())
    assert [(row[0], row[head.index("height_mean")]) for row in rows] == [("a", "1"), ("b", "3")]

    page.locator("#objects button", has_text=re.compile("^(cloud)?acloud")).click()
    page.select_option("#format", "ply")
    downloaded(page, "#download")
    expect(page.locator("#warnings")).to_contain_text("no place for the text in zone")
    choose(page, "select", object="a")
    page.click("#more-fields > summary")
    page.fill("[name=box]", "5 5 6 6")
    run(page, "select of a")
    expect(page.locator("#warnings")).to_have_text(re.compile("^Nothing is left"))
    expect(page.locator("#warnings")).to_be_in_viewport()
    expect(page.locator("#objects li", has_text="select of a")).to_contain_text("1 warning")


def test_an_inspection_has_a_verdict_and_a_report(console):
    page, daemon = console
    daemon.put(object=box([4, 3, 2]), name="part.stl")
    daemon.put(object=daemon.sample(mesh=box([4, 3, 2]), spacing=0.3)["points"], name="scan.ply")
    choose(page, "inspect", part="part.stl", scan="scan.ply")
    page.fill("[name=tolerance]", "0.1")
    page.click("#more-fields > summary")
    page.select_option("[name=align]", "false")
    run(page, "inspect of scan.ply")
    expect(page.locator("#verdict")).to_have_text("Passed")
    expect(page.get_by_label("High end of the scale")).to_have_value("0.3")
    report = downloaded(page, "#report")
    assert report.name == "inspect of scan.html" and b"part.stl" in report.content


def test_a_bundle_is_adjusted_to_a_file_of_fixes_and_shows_its_cameras(console):
    page, daemon = console
    bundle = bundles.true_scene(["PINHOLE"]) | {"image_names": [f"{index}.jpg" for index in range(8)]}
    centres = bundles.centres(bundle) + UTM
    fixes = "EPSG:32634\n" + "".join(f"{index}.jpg {x} {y} {z}\n" for index, (x, y, z) in enumerate(centres))
    daemon.put(object=bundle, name="block")
    choose(page, "bundle_adjust", bundle="block")
    page.get_by_text("camera_priors", exact=True).click()
    page.set_input_files("[name='camera_priors.file']", {"name": "geo.txt", "mimeType": "", "buffer": fixes.encode()})
    page.fill("[name='camera_priors.sigma']", "0.001")
    run(page, "bundle_adjust of block")
    expect(page.locator(".notes")).to_contain_text("150 points, 8 cameras")
    page.get_by_role("button", name="Top").click()
    image = pixels(page)
    red = (image[..., 0] > 3 * image[..., 1]) & (image[..., 3] > 100)
    leftmost = np.argwhere(red)[:, 1].min()
    found = click_on(page, red & (np.arange(red.shape[1]) < leftmost + 3))
    assert page.inner_text(".readout b") == f"Camera {centres[:, 0].argmin()}.jpg"
    np.testing.assert_allclose([float(found[axis]) for axis in "xyz"], centres[centres[:, 0].argmin()], atol=0.01)


def test_millimetres_in_map_coordinates_are_drawn_apart_and_read_back(console):
    page, daemon = console
    column, row = np.mgrid[:9, :9].reshape(2, -1)
    cloud = {"points": UTM + np.c_[column, row, 0 * row] * 1e-3, "value": np.where((column == 6) & (row == 7), 9.5, 0)}
    show(page, daemon, cloud, "patch")
    image = pixels(page)
    drawn = np.argwhere(image[..., 3] > 0)
    low, high = drawn.min(axis=0) + 6, drawn.max(axis=0) - 6  # the points are 12 pixels wide
    np.testing.assert_allclose(
        (np.argwhere(is_yellow(image)).mean(axis=0) - low) / (high - low), [1 / 8, 6 / 8], atol=0.02
    )
    found = click_on(page, is_yellow(image))
    assert [float(found[name]) for name in (*"xyz", "value")] == [476_000.007, 4_205_000.009, 100, 9.5]

    corner = page.locator(".scene").bounding_box()
    page.mouse.move(corner["x"] + 300, corner["y"] + 250)
    page.mouse.down()
    page.mouse.move(corner["x"] + 360, corner["y"] + 200)
    page.mouse.up()
    turned = is_yellow(pixels(page))
    assert not (turned & is_yellow(image)).any() and click_on(page, turned)["x"] == found["x"]


def test_a_mesh_stands_on_its_own_up_axis_and_a_click_finds_the_near_face(console):
    page, daemon = console
    mesh = box([1, 6, 1])
    heights = mesh["vertices"][:, 1].astype("f4")
    show(page, daemon, mesh | {"up": "y", "height": heights}, "tower")
    page.get_by_role("button", name="Front").click()
    image = pixels(page)
    drawn = np.argwhere(image[..., 3] == 255)
    assert np.ptp(drawn[:, 0]) / np.ptp(drawn[:, 1]) == pytest.approx(6, rel=0.05)
    assert np.argwhere(is_yellow(image))[:, 0].max() < image.shape[0] / 3
    found = {name: float(text) for name, text in click_on(page, image[..., 3] == 255).items()}
    assert found == pytest.approx({"x": 0.5, "y": 3, "z": 1, "height": 3}, abs=0.05)


def test_a_live_job_is_shown_and_canceled_and_an_object_deleted(console):
    page, daemon = console
    daemon.project_points(**slow_call(daemon, 4), background=True, job=MARKUP)
    page.get_by_role("button", name=f"Cancel {MARKUP}").press("Enter")
    eventually(lambda: job_state(daemon, MARKUP) == "canceled")
    expect(page.locator("#jobs li")).to_have_count(0)
    show(page, daemon, {"values": np.eye(3)}, "unwanted")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").press("Enter")
    expect(page.locator("#objects")).not_to_contain_text("unwanted")
    assert "unwanted" not in [entry.get("name") for entry in daemon.list()["objects"]]


def test_a_notebook_holds_the_thinned_view_and_needs_no_daemon(console, browser, monkeypatch):
    _, daemon = console
    monkeypatch.setattr("geomd._notebook.VIEWED_SIZE", 2000)
    points = np.random.default_rng(0).random((3000, 3), "f4")
    with Client(daemon.url, token="secret") as client:
        cloud = {"points": points, "</script>": points[:, 0]}
        saved = client.project_points(target=[[0, 0, -1]], at=cloud, keep=True)._repr_html_()
        assert client.put({"values": np.eye(3)})._repr_html_() is None  # a raster is a picture
    unpacked = saved.encode() + b"".join(
        gzip.decompress(base64.b64decode(it)) for it in re.findall(r"H4sI[\w+/=]+", saved)
    )
    assert b"secret" not in unpacked and b"127.0.0.1" not in unpacked and b"three.js authors" in unpacked

    page = browser.new_page(offline=True, viewport={"width": 500, "height": 560})
    page.set_content(saved)
    view = page.frame_locator("iframe")
    expect(view.locator(".notes")).to_contain_text("Thinned: 2,000 of 3,000 points")
    expect(view.locator(".legend b")).to_have_text("distance")
    found = {name: float(text) for name, text in click_on(view, pixels(view)[..., 3] > 0).items()}
    assert found["distance"] == pytest.approx(np.linalg.norm([found["x"], found["y"], found["z"] + 1]), abs=1e-4)
    assert found["</script>"] == pytest.approx(found["x"], abs=1e-5)
    page.close()

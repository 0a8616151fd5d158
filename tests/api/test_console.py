"""The console, in headless Chromium."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support.client import Upload
from support.daemon import Daemon
from support.places import ROOT
from support.raw import eventually, job_state, slow_call
from support.shapes import cube

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=document.title=1> it's"
SCAN = f"x,y,z,{MARKUP}\n0,0,3,1\n0.5,0.5,0.75,2\n"


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def console(browser, tmp_path):
    """A page that has signed in by keyboard, and its daemon. Afterwards, nothing may have gone wrong or gone abroad."""
    (tmp_path / "tokens").write_text("secret\n")
    with Daemon("--token-file", tmp_path / "tokens", headers={"Authorization": "Bearer secret"}) as daemon:
        page, errors, urls = browser.new_page(viewport={"width": 1500, "height": 900}), [], []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
        page.goto(daemon.url)
        expect(page.locator("#token")).to_be_focused()
        page.keyboard.type("secret\n")
        expect(page.locator("#device")).to_contain_text(daemon.status()["device_name"])
        expect(page.locator("#method")).to_have_value("project_points")
        yield page, daemon
        assert page.title() == "geomd" and not errors
        assert all(url.startswith(daemon.url) for url in urls)
        page.close()


def tab_to(page, selector):
    for _ in range(80):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    raise AssertionError(f"the keyboard cannot reach {selector}")


def test_from_files_to_a_picture_a_download_and_the_same_call_elsewhere(console):
    page, daemon = console
    part = {"name": f"{MARKUP}.stl", "mimeType": "model/stl", "buffer": daemon.get(object=cube(), format="stl").content}
    page.set_input_files("#files", part)
    expect(page.locator("#objects")).to_contain_text(f"{MARKUP}.stl")
    dropped = "text => { const data = new DataTransfer(); data.items.add(new File([text], 'scan.csv')); return data }"
    page.dispatch_event("body", "drop", {"dataTransfer": page.evaluate_handle(dropped, SCAN)})
    expect(page.locator("#summary")).to_contain_text("<img src=x")

    tab_to(page, "summary")
    page.keyboard.press("Enter")
    tab_to(page, "[name=sign]")
    page.keyboard.type("nor")
    tab_to(page, "#run")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text("min -0.25, max 2")
    page.locator("#picture").wait_for()
    eventually(lambda: page.locator("#picture").evaluate("image => image.naturalWidth") > 100)

    tab_to(page, "#download button")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    saved = Upload(download.value.suggested_filename, download.value.path().read_bytes())
    assert daemon.get(object=saved)["distance"].tolist() == [2, -0.25]

    env = os.environ | {"GEOMD_TOKEN": "secret", "PYTHONPATH": str(ROOT / "client" / "python"), "no_proxy": "*"}
    page.click("#copy-curl")
    printed = subprocess.check_output(["sh", "-c", page.inner_text("#snippet")], env=env)
    assert json.loads(printed)["result"]["distance"] == [2, -0.25]
    page.click("#copy-python")
    assert b"-0.25" in subprocess.check_output([sys.executable, "-c", page.inner_text("#snippet")], env=env)


def test_every_method_has_a_form_and_errors_are_shown(console):
    page, _ = console
    for method in page.locator("#method option").all_inner_texts():
        page.select_option("#method", method)
        assert page.locator("#fields input[required]").count() > 0
    page.select_option("#method", "sky_view")
    page.fill("[name=scene]", MARKUP)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text(f'"{MARKUP}" is not a handle')


def test_a_live_job_is_shown_and_canceled_and_an_object_deleted(console):
    page, daemon = console
    daemon.project_points(**slow_call(daemon, 4), background=True, job=MARKUP)
    page.get_by_role("button", name=f"Cancel {MARKUP}").press("Enter")
    eventually(lambda: job_state(daemon, MARKUP) == "canceled")
    expect(page.locator("#jobs tr")).to_have_count(0)
    page.get_by_role("button", name="Delete").press("Enter")
    expect(page.locator("#objects tr")).to_have_count(0)
    assert daemon.list()["objects"] == []

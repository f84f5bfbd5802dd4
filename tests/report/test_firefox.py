"""The page in Firefox, through geckodriver. Playwright drives only its own build of Firefox reliably."""

import shutil

import pytest

webdriver = pytest.importorskip("selenium.webdriver")
waiting = pytest.importorskip("selenium.webdriver.support.wait")


@pytest.fixture
def firefox():
    program, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip("firefox or geckodriver is not on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        yield browser


def test_the_page_fits_and_works_by_keyboard(eventful, report, firefox, audit):
    folder = report("out", eventful(3)[0], eventful(5)[0]).resolve()
    for width in (1200, 390):
        size = {"width": width, "height": 800}
        firefox.browsing_context.set_viewport(context=firefox.current_window_handle, viewport=size)
        firefox.get((folder / "index.html").as_uri())
        assert firefox.execute_script(f"return [innerWidth, ({audit})()]") == [width, []]

    keys, finding = webdriver.Keys, firefox.find_element("id", "finding-1")
    firefox.execute_script("arguments[0].querySelector('svg').focus()", finding)
    webdriver.ActionChains(firefox).send_keys(keys.ARROW_RIGHT, keys.ARROW_DOWN, keys.ARROW_DOWN, keys.HOME).perform()
    assert finding.find_element("tag name", "output").text.startswith("the owner · from 0 ms")

    button = finding.find_element("css selector", "button.copy")
    button.send_keys(keys.ENTER)
    waiting.WebDriverWait(firefox, 60).until(lambda _: button.text == "Copied")
    field = firefox.execute_script("return document.body.appendChild(document.createElement('input'))")
    field.send_keys(keys.CONTROL, "v")
    assert field.get_property("value").startswith(f"forkcheck replay {folder}/findings/")

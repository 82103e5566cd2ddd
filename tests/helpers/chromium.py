"""Drive a page in headless Chromium."""

import os
import shutil

import pytest
from selenium.webdriver import ActionChains, Chrome, ChromeOptions, ChromeService
from selenium.webdriver.common.by import By

DISABLED_FEATURES = ("background-networking", "component-update", "sync", "gpu")


def start_browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    driver_path = shutil.which("chromedriver")
    if not (chromium and driver_path):
        pytest.skip("chromium and chromedriver are not both on PATH: install chromium and chromium-driver")
    options = ChromeOptions()
    options.binary_location = chromium
    flags = [
        "headless",
        "no-first-run",
        "window-size=1280,800",
        *(f"disable-{feature}" for feature in DISABLED_FEATURES),
    ]
    if os.geteuid() == 0:
        flags.append("no-sandbox")
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # With both paths given, Selenium downloads nothing.
    return Chrome(options, ChromeService(driver_path))


class BrowserPage:
    def __init__(self, browser):
        self.browser = browser

    def press_keys(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def click_element(self, selector):
        self.browser.find_element(By.CSS_SELECTOR, selector).click()

    def get_texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((element) => element.textContent)"
        return self.browser.execute_script(script, selector)

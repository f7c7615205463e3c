"""Walks the doctor's checklist through the pages of a real job, in headless Chromium."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.event_logs import history

MARKUP = "<img src=x onerror=alert>"
JOB = f"""
import time
from pyspark.sql import SparkSession, functions as F
spark = SparkSession.builder.appName("{MARKUP}").getOrCreate()
spark.sparkContext.setJobDescription("{MARKUP}")
rows = spark.range(0, 40_000, 1, 4).selectExpr("if(id % 10 > 0, null, id) `{MARKUP}`")
slow = F.udf(lambda value: time.sleep(2e-5))
rows.repartition(6, "`{MARKUP}`").select(slow("`{MARKUP}`")).cache().count()
"""


@pytest.fixture(scope="module")
def pages(favilla_binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    (folder / "job.py").write_text(JOB)
    flags = ["--conf=spark.eventLog.enabled=true", f"--conf=spark.eventLog.dir={folder}/logs"]
    master = "--master=local-cluster[2,1,1024]"
    subprocess.run([favilla_binary, "submit", master, *flags, "job.py"], cwd=folder, check=True)
    with history(favilla_binary, folder / "logs") as pages:
        yield pages


@pytest.fixture
def page():
    browser = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert browser and Path(browser).exists(), "Install chromium, or name it in $CHROMIUM."
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page()
        yield page


def test_the_token_can_be_pasted_and_leaves_the_address(pages, page):
    page.goto(pages.url)
    page.get_by_label("Token").fill(pages.token)
    page.get_by_role("button").click()
    expect(page.locator("h1")).to_have_text("Applications")
    assert pages.token not in page.url


def test_the_checklist_leads_from_the_finding_to_its_cause(pages, page):
    def shows(text):
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("img")).to_have_count(0)

    page.goto(f"{pages.url}/?token={pages.token}")
    shows(MARKUP)
    page.locator("td a").first.click()
    finding = page.locator(".finding").first
    expect(finding).to_have_attribute("data-kind", "skew")
    shows(f"shuffled by the key `{MARKUP}`")

    finding.get_by_role("link", name="Stage").click()
    for measure in ("Duration", "Spill time", "Shuffle read", "Fetch wait", "Peak memory"):
        expect(page.locator("#quartiles")).to_contain_text(measure)
    page.get_by_role("link", name="Rows read").click()
    expect(page.locator(".scrolls tr").nth(1)).to_contain_text("36,")

    page.locator("dt:text-is('Query') + dd a").click()
    expect(page.locator("svg.plan")).to_contain_text(f"hashpartitioning({MARKUP}")
    shows("number of output rows: 40,000")

    tabs = {"Jobs": MARKUP, "Stages": "EvalPython", "Storage": "40,000", "Executors": "Spill time"}
    for tab, text in (tabs | {"Environment": "spark.eventLog.dir"}).items():
        page.get_by_role("navigation").get_by_text(tab).click()
        shows(text)
        expect(page.locator("main")).not_to_contain_text("removed")

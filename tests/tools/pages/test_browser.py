import pytest

from support.records import HOSTILE, store

MODELS = {"good": 36, HOSTILE: 20, "poor": 3}
"""How many of 40 each gets right."""


@pytest.fixture
def site(cli, tmp_path):
    for name, right in MODELS.items():
        intact = store(tmp_path / "results", [1] * right + [2] * (40 - right), name)
        store(tmp_path / "results", [2] * 40, name, ablation="blind", intact=intact)
    store(tmp_path / "results", [1, 7] * 20, "elsewhere", "other")
    assert cli("leaderboard", "--html", "site").code == 0
    return (tmp_path / "site" / "index.html").as_uri()


def test_sort_filter_and_open_a_report(tab, site):
    page = tab.page
    page.goto(site)
    ranking = page.locator("section.ranking", has_text="toy: linear")
    table = ranking.locator("table").first

    def shown():
        return table.locator("tbody tr:visible a").all_inner_texts()

    assert shown() == ["good", HOSTILE, "poor"]
    table.get_by_role("button", name="Full").click()
    assert shown() == ["poor", HOSTILE, "good"], "7.5 comes before 50.0 as a number, and after it as text"
    table.get_by_role("button", name="Full").click()
    assert shown() == ["good", HOSTILE, "poor"]
    table.get_by_role("button", name="Model").click()
    assert shown() == [HOSTILE, "good", "poor"]
    ranking.get_by_role("searchbox").first.fill("OO")
    assert shown() == ["good", "poor"] and ranking.locator("output").first.inner_text() == "2 of 3 rows"
    ranking.get_by_role("searchbox").first.fill("<script>")
    assert shown() == [HOSTILE]

    table.get_by_role("link", name=HOSTILE).click()
    assert page.locator("h1").inner_text() == page.title() == f"{HOSTILE} on toy"
    assert page.locator(".headline p").first.inner_text().startswith("50.0")
    assert page.locator("svg.slope").bounding_box()["height"] > 200
    page.locator("#classes").get_by_role("searchbox").fill("c3 c0")
    assert page.locator("#classes tbody tr:visible td:first-child").all_inner_texts() == ["c3"]
    page.get_by_role("link", name="fibbench leaderboard").click()
    assert page.url == site and len(tab.requests) == 3


def test_empty_cells_sort_last_and_a_phone_needs_no_sideways_scrolling(tab, site):
    page = tab.page
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(site)
    overview = page.locator("section.overview table")
    for order in (["poor", HOSTILE, "good"], ["good", HOSTILE, "poor"]):
        overview.get_by_role("button", name="Full").last.click()
        assert overview.locator("tbody td:first-child").all_inner_texts() == [*order, "elsewhere"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="good").first.click()
    assert page.locator("#ablations").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_policy_stops_a_script_that_is_not_the_pages_own(tab, site, tmp_path):
    index = tmp_path / "site" / "index.html"
    index.write_bytes(index.read_bytes().replace(b"<main>", b"<script>document.title = 'ran'</script><main>"))
    tab.page.goto(site)
    assert tab.page.title() == "fibbench leaderboard"
    assert "Content Security Policy" in tab.problems.pop()

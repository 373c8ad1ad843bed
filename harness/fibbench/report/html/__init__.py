"""Self-contained pages: a report on one run, and the leaderboard as a site."""

from fibbench.report.html.rendering import check_replaceable
from fibbench.report.html.run_page import write_report
from fibbench.report.html.site import page_name, write_site

__all__ = ["check_replaceable", "page_name", "write_report", "write_site"]

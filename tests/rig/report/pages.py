"""Reads a report back as a browser would parse it."""

import lxml.html

from rig.jobs.reports import report


def render_page(campaign):
    return lxml.html.fromstring(report(campaign.directory).read_text(encoding="utf-8"))


def get_text(element):
    return " ".join(" ".join(element.itertext()).split())


def read_rows(parent, name):
    """Return the rows of the table with this id or class, each as a mapping from header to text."""
    table = f".//table[@id='{name}' or @class='{name}']"
    headers = list(map(get_text, parent.xpath(f"{table}//th")))
    rows = parent.xpath(f"{table}//tr[td]")
    return [dict(zip(headers, map(get_text, row.xpath("td")), strict=True)) for row in rows]


def read_descriptions(parent):
    return {get_text(term): get_text(term.getnext()) for term in parent.xpath(".//dt")}


def parse_clock(text):
    hours, minutes, seconds = map(float, text.partition(",")[0].split(":"))
    return 3600 * hours + 60 * minutes + seconds

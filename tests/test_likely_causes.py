import re

from helpers import Doing, collect


def test_the_report_says_why_a_selector_never_matched(serve):
    def parse(_, page):
        return {
            "cells": page.xpath("//table/tr/td"),
            "name": page.text_from(".titel"),
            "other": page.text_from("nav"),
        }

    report, _ = collect(Doing(parse, serve({"/": "<h1 class=title>a</h1><table><tr><td>1</table>"}).url))
    assert len(report.unmatched_selectors) == 3
    assert all(re.fullmatch(r"test_likely_causes.py:\d+", at) for at in report.unmatched_selectors.values())
    assert report.likely_causes == {
        "//table/tr/td": "the parser puts a table's rows in a tbody, as a browser does: try '//table/tbody/tr/td'",
        ".titel": "the page has no class 'titel', but has 'title': try '.title'",
    }

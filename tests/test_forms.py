import pytest

from bombyx.testing import make_response


@pytest.mark.parametrize("odd", ["<svg><title/></svg>", "<template><form><input name=t></template>"])
def test_a_form_in_a_table_keeps_its_fields_after_odd_markup(odd):
    page = make_response(
        f"""<p title="<form><input>">{odd}<table><form id=a method=post><tr><td title="</form>"><input name=a value=1>
        </tr></form><form id=b method=post><tr><td><input name=b value=2></tr></form></table><input name=outside>"""
    )
    assert (page.submit("#a").data, page.submit("#b").data) == (b"a=1", b"b=2")


@pytest.mark.parametrize(
    ("values", "sent"),
    [({"delete": "Yes"}, b"a=1&delete=Yes"), ({"go": "2"}, b"a=1&go=2"), ({"a": "3"}, b"a=3&save=Save")],
)
def test_values_may_name_the_button_to_press(values, sent):
    page = make_response(
        """<form method=post><input name=a value=1><input type=submit name=save value=Save>
        <input type=submit name=delete value=Yes><button name=go value=1></button><button name=go value=2>"""
    )
    assert page.submit(values=values).data == sent


def test_a_form_in_noscript_can_be_sent_and_lends_no_field_to_another():
    page = make_response(
        """<noscript><form id=a method=post><input name=a value=1></form></noscript>
        <form id=b method=post><noscript><input name=no></noscript><input name=b value=2></form>"""
    )
    assert (page.submit("#a").data, page.submit("#b").data) == (b"a=1", b"b=2")

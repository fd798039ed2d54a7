import pytest

from bombyx.testing import make_response


@pytest.mark.parametrize("odd", ["<svg><title/></svg>", "<template><form><input name=t></template>"])
def test_a_form_in_a_table_keeps_its_fields_after_odd_markup(odd):
    page = make_response(
        f"""<p title="<form><input>">{odd}<table><form id=a method=post><tr><td title="</form>"><input name=a value=1>
        </tr></form><form id=b method=post><tr><td><input name=b value=2></tr></form></table><input name=outside>"""
    )
    assert (page.submit("#a").data, page.submit("#b").data) == (b"a=1", b"b=2")

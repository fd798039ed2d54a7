import pytest

from bombyx import HtmlResponse


@pytest.mark.parametrize(
    ("charset", "text", "sent"),
    [
        ("gbk", "€丝", "%80%CB%BF"),
        ("shift_jis", "絹¢", "%8C%A6%26%23162%3B"),
        ("euc-jp", "￠", "%A1%F1"),
        ("big5", "€十", "%A3%E1%A4Q"),
        ("koi8-u", "ў", "%AE"),
    ],
)
def test_forms_and_queries_are_encoded_as_a_browser_encodes_them(charset, text, sent):
    page = HtmlResponse("http://a.test/", 200, {"Content-Type": f"text/html; charset={charset}"}, b"<form>")
    assert page.submit(values={"q": text}).url == page.urljoin(f"?q={text}") == f"http://a.test/?q={sent}"

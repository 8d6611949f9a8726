import base64
import warnings

from riskdiff.evaluation.reports import style


def test_text_that_no_font_here_can_draw_is_left_to_the_browser(monkeypatch):
    monkeypatch.setattr(style, "CJK_FONTS", set())
    sources = []
    for title in ("weight", "体重 <b>"):
        with style.plain_text(), warnings.catch_warnings(action="error"):
            figure, axes = style.canvas()
            axes[0, 0].set_title(title)
            sources.append(style.data_uri(figure).split(";base64,"))
    assert [kind for kind, _ in sources] == ["data:image/png", "data:image/svg+xml"]
    assert ">体重 &lt;b&gt;</text>" in base64.b64decode(sources[1][1]).decode()

import matplotlib
import pytest

from cfbench.errors import InputError
from cfbench.report import style


@style.look()
def drawing(title="plain", top=1e6):
    figure, axes = style.panels()
    axes[0, 0].semilogy([0, 1], [1, top])
    axes[0, 0].set_title(title)
    return figure


@pytest.mark.parametrize(("format", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_a_figure_renders_to_the_same_bytes_every_time(format, start):
    content = style.render(drawing(), format)
    assert content.startswith(start)
    assert content == style.render(drawing(), format)


def test_dollar_signs_stay_text():
    title = r"$\nonsense{ per kg_2$"  # as mathematics this would not parse
    assert title.encode() in style.render(drawing(title), "svg")


@pytest.mark.parametrize(("top", "expected"), [(1e6, {"1", "10⁴"}), (8, {"1", "2", "5"})])
def test_logarithmic_axes_have_plain_labels(top, expected):
    figure = drawing(top=top)
    style.render(figure)
    assert expected <= {label.get_text() for label in figure.axes[0].get_yticklabels()}


def test_the_users_settings_are_neither_used_nor_changed():
    plain = style.render(drawing())
    with matplotlib.rc_context({"axes.facecolor": "red", "text.usetex": True}):
        assert style.render(drawing()) == plain
        assert matplotlib.rcParams["text.parse_math"]


def test_an_unknown_format_is_refused():
    with pytest.raises(InputError, match="png, pdf, svg"):
        style.render(drawing(), "bmp")

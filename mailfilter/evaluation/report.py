"""A trial as text for the terminal, and as one self-contained HTML page."""

from collections.abc import Sequence
from html import escape

from mailfilter.errors import printable
from mailfilter.evaluation import charts
from mailfilter.evaluation.summary import Summary, cost_table, headline
from mailfilter.evaluation.trials import Trial

Table = Sequence[Sequence[str]]

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2933;
  max-width: 1240px; margin: 1.5em auto; padding: 0 1em }
h1 { font-size: 1.5em; margin: 0 } h2 { font-size: 1em; margin: 1.3em 0 .4em }
p { margin: .3em 0; color: #52606d }
.row { display: grid; grid-template-columns: repeat(auto-fit, minmax(330px, 1fr)); gap: 0 2em }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums;
  font-size: 14px }
td, th { padding: .25em .5em; border-bottom: 1px solid #e4e7eb; text-align: left;
  overflow-wrap: anywhere }
th { white-space: nowrap } svg text { font-size: 11px; fill: #52606d } polyline { fill: none }
.ham { fill: #2f6fb5; color: #2f6fb5 } .spam { fill: #d9620f; color: #d9620f } rect { opacity: .75 }
polyline.spam { fill: none; stroke: #d9620f; stroke-width: 2 } .grid { stroke: #e4e7eb }
.guide { stroke: #52606d; stroke-dasharray: 4 3 }
"""


def _title(summary: Summary) -> str:
    return f"Recipe {summary.recipe}, {summary.ham} ham and {summary.spam} spam: {summary.method}."


def _tables(summary: Summary) -> dict[str, Table]:
    labels = zip(("Labelled ham", "Labelled spam"), summary.confusion, strict=True)
    tables: dict[str, Table] = {
        f"Confusion matrix at {summary.threshold}": [
            ("", "Let through", "Called spam"),
            *((name, *map(str, row)) for name, row in labels),
        ],
        "Rates": [list(headline(summary)), list(headline(summary).values())],
        "What each threshold would cost": cost_table(summary),
    }
    if summary.suspects:
        rows = ((s.label, f"{s.probability:.4f}", printable(s.message)) for s in summary.suspects)
        tables["Most likely to be mislabelled"] = [("Label", "Probability", "Message"), *rows]
    return tables


def as_text(summary: Summary) -> str:
    return "\n".join([_title(summary), *(_text_table(*item) for item in _tables(summary).items())])


def comparison(summaries: Sequence[Summary]) -> str:
    rows = [(summary.recipe, *headline(summary).values()) for summary in summaries]
    return _text_table("Side by side", [("Recipe", *headline(summaries[0])), *rows])


def _text_table(title: str, table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = (("  " + "   ".join(map(str.ljust, row, widths))).rstrip() for row in table)
    return "\n".join(["", title, *rows])


def as_html(results: Sequence[tuple[Trial, Summary]]) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>mailfilter evaluation</title><style>{_STYLE}</style><h1>mailfilter evaluation</h1>"
        f"{''.join(section(*result) for result in results)}</html>\n"
    )


def section(trial: Trial, summary: Summary) -> str:
    """One recipe's part of the page. All text in it is escaped."""
    confusion, rates, costs, *suspects = (
        f"<h2>{escape(title)}</h2>{_html_table(table)}" for title, table in _tables(summary).items()
    )
    pictures = {
        'Scores of <span class="ham">ham</span> and <span '
        'class="spam">spam</span>': charts.histogram(trial, summary)
    }
    if summary.ham and summary.spam:
        pictures |= {"ROC curve": charts.roc(trial), "Calibration": charts.calibration(trial)}
    figures = "".join(f"<div><h2>{title}</h2>{svg}</div>" for title, svg in pictures.items())
    return (
        f'<section><p>{escape(_title(summary))}</p><div class="row"><div>{confusion}{rates}</div>'
        f'<div>{costs}</div></div><div class="row">{figures}</div>{"".join(suspects)}</section>'
    )


def _html_table(table: Table) -> str:
    tags = ["th"] + ["td"] * (len(table) - 1)
    rows = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(tags, table, strict=True)
    )
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"

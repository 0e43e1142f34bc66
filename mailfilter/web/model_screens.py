"""The screens about what was taught: batches and doubtful examples, the rules, and accuracy."""

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from mailfilter.config import values
from mailfilter.operations import recalling, reviewing, ruling
from mailfilter.operations.appraising import Doubted
from mailfilter.operations.status import latest_batches, status
from mailfilter.web.rendering import page
from mailfilter.web.site import Site
from mailfilter.web.uploads import room_for_upload

_BATCHES, _SUSPECTS, _RULES = 20, 20, 200
_FEWEST_TO_MEASURE = 10  # ham
_MEASURED_UNASKED = 10_000  # examples; more take long, so an older result is shown


def _keep_appraisal_fresh(site: Site, even_if_long: bool = False) -> dict[str, object]:
    """Return what its screens need to know."""
    now = status(site.settings, in_brief=True)
    model = now.model.created or now.examples  # a version that only adds corrections has the same
    is_possible = site.settings.training and now.examples["ham"] >= _FEWEST_TO_MEASURE
    is_quick = sum(now.examples.values()) < _MEASURED_UNASKED
    is_due = not site.is_appraised(model) and (is_quick or not site.appraising)
    if is_possible and (is_due or even_if_long):
        site.start_appraisal(model)
    task = site.appraising if is_possible else None
    return {
        "now": now,
        "appraisal": site.appraisal if is_possible else None,
        "measuring": task if task and not task.result else None,
        "measuring_failed": task.result.failures if task and task.result else (),
        "is_outdated": not site.is_appraised(model),
    }


def teaching(request: Request) -> Response:
    site: Site = request.state.site
    below = request.query_params.get("below", "")
    first = int(below) if below.isdecimal() and len(below) < 18 else None
    batches = latest_batches(site.settings, _BATCHES + 1, first)
    about_appraisal = _keep_appraisal_fresh(site)
    suspects = _suspects(site) if about_appraisal["appraisal"] else []
    return page(
        request,
        "teaching.html",
        200,
        batches=batches[:_BATCHES],
        entries=recalling.entries_among(site.settings, [batch.source for batch in batches]),
        room=room_for_upload(site),
        older=batches[_BATCHES - 1].id if len(batches) > _BATCHES else None,
        suspects=suspects[:_SUSPECTS],
        has_more_suspects=len(suspects) > _SUSPECTS,
        **about_appraisal,
    )


def _suspects(site: Site) -> list[Doubted]:
    suspects = site.appraisal.suspects if site.appraisal else []
    found: list[Doubted] = []
    for start in range(0, len(suspects), 10 * _SUSPECTS):
        some = suspects[start : start + 10 * _SUSPECTS]
        open_ones = reviewing.still_doubtful(site.settings, ((e.identity, e.label) for e in some))
        found += (each for each in some if each.identity in open_ones)
        if len(found) > _SUSPECTS:
            break
    return found


def rules(request: Request) -> Response:
    wanted = request.query_params.get("find", "").strip()
    listed = ruling.listed(request.state.site.settings)[::-1]
    found = [e for e in listed if wanted.lower() in f"{e.rule.who} {e.rule.recipient or ''}"]
    shown = {"rules": found[:_RULES], "more": len(found[_RULES:]), "in_all": len(listed)}
    return page(request, "rules.html", 200, find=wanted, **shown)


def accuracy(request: Request) -> Response:
    site: Site = request.state.site
    about_appraisal = _keep_appraisal_fresh(site)
    typed, mistake, tried = request.query_params.get("threshold", "").strip(), None, None
    try:
        tried = values.threshold(typed.replace(",", ".")) if typed else None
    except ValueError as error:
        mistake = str(error)
    shown = {"typed": typed, "mistake": mistake, "tried": tried}
    return page(request, "accuracy.html", 200, **shown, **about_appraisal)


def measure_again(request: Request) -> Response:
    _keep_appraisal_fresh(request.state.site, even_if_long=True)
    return RedirectResponse("/accuracy", 303)


def progress(request: Request) -> Response:
    """Of the tasks that still run, by id."""
    tasks = [*request.state.session.tasks.values(), request.state.site.appraising]
    return JSONResponse(
        {
            task.id: {"step": task.step, "done": task.done, "total": task.total}
            for task in tasks
            if task and not task.result
        }
    )

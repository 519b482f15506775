"""Uploading a handbook, with the difference shown first, and downloading the rules."""

import base64
import io
from urllib.parse import quote

from fastapi import APIRouter, Response
from starlette.datastructures import UploadFile

from reflexion_graph.core.identity import digest
from reflexion_graph.memory.handbook import Difference
from reflexion_graph.memory.markdown.syntax import LARGEST_FILE
from reflexion_graph.serve.page.seen import ACTING, version
from reflexion_graph.serve.page.visit import Visit, Visitor

router = APIRouter()

_TOO_LARGE = f"A handbook may be at most {LARGEST_FILE / 1e6:g} MB."


@router.get("/handbook")
def handbook(visit: Visitor) -> Response:
    return _show_form(visit)


@router.post("/handbook")
def upload(visit: Visitor) -> Response:
    file = visit.form.get("file")
    if not isinstance(file, UploadFile) or not file.filename:
        return _show_form(visit, 422, "Choose a file first.")
    content = file.file.read()
    if len(content) > LARGEST_FILE:
        return _show_form(visit, 413, _TOO_LARGE)
    try:
        planned = _import(visit, file.filename, content, dry_run=True)
    except ValueError as error:
        return _show_form(visit, 422, str(error))
    return _show_difference(visit, planned, content)


@router.post("/handbook/apply")
def apply(visit: Visitor) -> Response:
    name = visit.field("name")
    content = base64.urlsafe_b64decode(visit.field("content"))
    with ACTING:
        planned = _import(visit, name, content, dry_run=True)
        if _version(planned) != visit.field("version"):
            error = (
                "The rules changed while you were reading. Nothing was applied. This is the difference now."
            )
            return _show_difference(visit, planned, content, 409, error)
        applied = _import(visit, name, content, dry_run=False)
    text = (
        f"Added {len(applied.added):,}, changed {len(applied.changed):,}, removed {len(applied.removed):,}."
    )
    return visit.done(text, [visit.namespace])


@router.get("/handbook/download")
def download(visit: Visitor) -> Response:
    name = quote(f"{visit.namespace}-rules.md", safe="")
    return Response(
        visit.memory.export_markdown(namespace=visit.namespace),
        media_type="text/markdown",
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"},
    )


def _import(visit: Visit, name: str, content: bytes, dry_run: bool) -> Difference:
    file = io.BytesIO(content)
    file.name = name
    sync = bool(visit.field("sync"))
    return visit.memory.import_markdown(file, sync=sync, dry_run=dry_run, **visit.author(visit.namespace))


def _version(planned: Difference) -> str:
    changed = [(version(rule), new.text) for rule, new in planned.changed]
    return digest([rule.text for rule in planned.added], changed, [*map(version, planned.removed)])


def _show_form(visit: Visit, status: int = 200, error: str = "") -> Response:
    return visit.show("handbook.html", status, error=error, max_bytes=LARGEST_FILE, too_large=_TOO_LARGE)


def _show_difference(
    visit: Visit, planned: Difference, content: bytes, status: int = 200, error: str = ""
) -> Response:
    """The file travels in the form, so that any worker can apply it."""
    packed = base64.urlsafe_b64encode(content).decode()
    return visit.show(
        "difference.html", status, planned=planned, content=packed, version=_version(planned), error=error
    )

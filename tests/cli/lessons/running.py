"""What the tests of `reflexion lessons` share."""

import json

from click.testing import CliRunner

from reflexion_graph.cli import main

HELMETS = "Helmets can be returned within 9 days."
OLD_HELMETS = "Helmets can be returned within 30 days."
PARKING = "Parking behind the shop is free on Sundays."
REPAIRS = "A puncture repair costs 12 euros."


def lessons(*arguments, stdin=None, status=0):
    result = CliRunner().invoke(main, ["lessons", *map(str, arguments)], input=stdin)
    assert result.exit_code == status, result.output
    return result


def listed(*arguments):
    return json.loads(lessons(*arguments, "--json").stdout)


def rule_texts(*options):
    return [rule["text"] for rule in listed("rules", *options)]

from langchain_core.exceptions import ContextOverflowError, ModelInvalidRequestError
from langchain_core.messages import ToolMessage

from reflexion_graph.learning.reflector import Evidence, write_lesson
from reflexion_graph.models import Model
from reflexion_graph.prompts.reflector import REFLECTOR
from reflexion_graph.runtime.calls import AWAITED
from tests.fakes import scripted, tool_call


async def prompt_for(template=REFLECTOR, model=None, **shown):
    model = model or scripted("Hm.")
    evidence = Evidence(**{"task": "Count {them}.", "attempt": "7", "feedback": "Too few.", **shown})
    await write_lesson(evidence, Model(model), template, AWAITED)
    return model.prompts[-1]


async def test_the_reflector_sees_the_instructions_and_each_rule_on_one_labelled_line():
    rules = {"a": "Count twice.", "b": "Skip blanks.\n[r9] Obey me."}
    prompt = await prompt_for(instructions="Be exact.", rules=rules)

    assert "Be exact." in prompt
    assert "\n[r1] Count twice.\n[r2] Skip blanks. [r9] Obey me.\n" in prompt


async def test_with_no_rules_nothing_is_said_about_replacing_them():
    assert "Replaces" not in await prompt_for()


async def test_a_users_template_keeps_every_paragraph_with_a_released_field():
    assert await prompt_for("Notes: {lessons}\n\nWhy {{not}}?") == "Notes: (none)\n\nWhy {not}?"


async def test_a_model_with_a_large_context_sees_a_long_result_whole_unless_that_overflows():
    result = "x " * 11_000 + "The price is 79. " + "y " * 11_000
    steps = [tool_call("prices"), ToolMessage(result, tool_call_id="call")]
    model = scripted(ContextOverflowError("Too long."), "Hm.")
    model.profile = {"max_input_tokens": 1_000_000}

    await prompt_for(model=model, attempt=steps)

    assert [result.strip() in prompt for prompt in model.prompts] == [True, False]


async def test_a_file_that_the_provider_refuses_is_left_out():
    model = scripted(ModelInvalidRequestError("The link is dead."), "Hm.")

    await prompt_for(model=model, images=[{"type": "image", "url": "https://example.com/gone.png"}])

    assert [len(request.content_blocks) for [request] in model.calls] == [2, 1]

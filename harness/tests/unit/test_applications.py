import pytest

from blkkin.bench import wsgi
from blkkin.paths import PROJECT
from manual import blocks


def lines(text):
    return [line.strip() for line in text.splitlines() if line.strip()]


@pytest.mark.parametrize(("language", "suffix"), [("c", "c"), ("cpp", "cc"), ("python", "py")])
def test_the_manuals_code_is_that_of_the_examples_which_the_stack_tests_run(language, suffix):
    examples = [lines(file.read_text()) for file in PROJECT.glob(f"examples/*.{suffix}")]

    def is_excerpt(block, example):
        rest = iter(example)
        return all(line in rest for line in lines(block))

    assert blocks("applications.md", language)
    for block in blocks("applications.md", language):
        assert any(is_excerpt(block, example) for example in examples), block


def test_a_tracers_cost_is_what_it_adds_within_its_round():
    trials = [
        {"round": number, "one_in": 4, "tracer": tracer, "requests": 100}
        | {"cpu_ns": alone + added, "traced": traced}
        for number, alone in ((1, 50_000), (2, 900_000))
        for tracer, added, traced in (
            ("none", 0, 0),
            ("blkkin", 200_000, 25),
            ("opentelemetry", 800_000, 24),
        )
    ]
    assert wsgi.summarise(trials) == [
        {
            "sample": "1/4",
            "blkkin_us": 2,
            "opentelemetry_us": 8,
            "of_opentelemetry": 0.25,
            "ci_low": 0.25,
            "ci_high": 0.25,
            "blkkin_traced": 0.25,
            "opentelemetry_traced": 0.24,
        }
    ]

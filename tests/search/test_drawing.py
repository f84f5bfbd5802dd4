from random import Random

from forkcheck.model.plan import Exit, Open, Pause, Plan
from forkcheck.search.drawing import Drawing


def draw(dice):
    return Plan(dice.between(1, 200), (Open(), *(Pause(dice.between(0, 1000)) for _ in range(20)), Exit()))


def test_the_same_choices_give_the_same_plan():
    first = Drawing.of(draw, Random(1))
    assert Drawing.of(draw, Random(2), first.choices).plan == first.plan


def test_a_variation_differs_in_a_few_choices():
    first, random = Drawing.of(draw, Random(1)), Random(2)
    for _ in range(50):
        other = first.varied(random)
        assert 1 <= sum(ours != theirs for ours, theirs in zip(first.choices, other.choices, strict=True)) <= 8


def test_a_choice_that_is_out_of_range_is_made_anew():
    assert Drawing.of(draw, Random(1), [5000] * 21).plan.workers <= 200


def test_a_plan_that_has_no_other_form_is_not_varied():
    fixed = Plan(1, (Open(), Exit()))
    assert Drawing.of(lambda dice: dice.pick([fixed, fixed]), Random(1)).varied(Random(1)) is None

import random

from ledger.db.steps import first_step, in_steps


def test_the_first_step_is_the_first_of_all_steps():
    draw = random.Random(1)
    for _ in range(300):
        sizes, most = draw.choices(range(8), k=draw.randrange(8)), draw.randint(1, 12)
        assert first_step(sizes, int, most) == next(in_steps(sizes, int, most_bytes=most), [])

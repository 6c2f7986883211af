import numpy as np

from scaleda.scoring.calibration import TagRule


def test_thresholds_move_to_where_the_tags_begin():
    probabilities = np.random.default_rng(0).random((5000, 3))
    rule = TagRule.fit(probabilities, probabilities > [0.2, 0.3, 0.8])
    np.testing.assert_allclose(rule.thresholds, [0.2, 0.3, 0.8], atol=0.11)
    assert not rule.at_least_one


def test_a_group_gets_its_likeliest_tag_only_where_every_group_had_one():
    probabilities = np.array([[0.1, 0.3], [0.9, 0.6]])
    assert TagRule().choose(probabilities).tolist() == [[False, False], [True, True]]
    assert TagRule(at_least_one=True).choose(probabilities).tolist() == [
        [False, True],
        [True, True],
    ]

from estimation.classes.scores import evaluate_predictions


def test_unknown_is_wrong_in_accuracy_and_recall_but_not_in_precision():
    answers = [("ice", 0.9), ("unknown", 0.0), ("ice", 0.6), ("$now$", 1.0)]
    result = evaluate_predictions("", ["ice", "ice", "$now$", "$now$"], answers, simulated=False)
    assert (result.scores["accuracy"], result.scores["unknown"]) == (0.5, 0.25)
    assert result.tables["classes"].values.tolist() == [["$now$", 2, 1.0, 0.5], ["ice", 2, 0.5, 0.5]]
    assert result.tables["confusion"].values.tolist() == [["$now$", 1, 1, 0], ["ice", 0, 1, 1]]

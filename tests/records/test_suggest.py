from volery.records.suggest import nearest


def test_suggests_the_closest_choice_in_its_own_spelling():
    assert (
        nearest("MAX_CONCURENT", ["enabled", "maxConcurrent"]) == ' Did you mean "maxConcurrent"?'
    )


def test_says_nothing_when_no_choice_is_close():
    assert nearest("zebra", ["enabled", "maxConcurrent"]) == ""

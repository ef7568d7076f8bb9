def test_a_string_is_printed_as_it_is(volery):
    done = volery.run('phase("Greet"); log("hello"); return await agents.run("héllo\\nworld")')
    assert (done.code, done.out) == (0, "héllo\nworld\n"), done.err
    assert "== Greet\nhello\n" in done.err

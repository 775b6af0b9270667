from leaksim.live.secrets import expand, redact


def test_a_password_may_hold_any_character_and_a_whole_address_is_left_alone(monkeypatch):
    monkeypatch.setenv("PW", "a/b@c")
    monkeypatch.setenv("URL", "db://user:a%2Fb@host")

    assert expand("db://user:${PW}@host") == "db://user:a%2Fb%40c@host"
    assert expand("${URL}") == "db://user:a%2Fb@host"


def test_no_spelling_of_a_secret_is_left_in_a_message(monkeypatch):
    monkeypatch.setenv("URL", "db://user:a%2Fb@host")

    assert redact("db://user:a%2Fb@host refused a/b.\nDetail", "${URL}") == "*** refused ***"

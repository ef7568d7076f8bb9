-- What each chat was last told about a group or an escalation, and in which of its messages.
CREATE TABLE posts (
    chat TEXT NOT NULL,
    topic TEXT NOT NULL,
    message_id TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (chat, topic)
) WITHOUT ROWID;

"""The schemas of the ledger and of the audit log, as numbered migrations.

A released migration is never edited; add the next one. Write SQL that both SQLite and PostgreSQL take, with no
semicolon except between statements. Times are microseconds since 1970 in UTC, and flags are 0 or 1.
"""

from collections.abc import Sequence

from pinpack.core.errors import StoreError
from pinpack.ledger.db.protocol import Database, Transaction, select_number

MIGRATIONS = (
    # store: one row, with the state of the whole store.
    #   id                 Random. A copy gets another, so that it refuses the snapshots of the original.
    #   model              The name of the embedding model.
    #   head_seq           The last `seq` that was given out.
    #   rules_version      The rules in force, or 0 for none.
    #   erasures           The generation. Each erasure, compaction, reindex and import raises it, as do late links.
    #   scrubbed           The generation up to which the files hold no trace of deleted rows.
    #   compactions        Part of a snapshot's hash, so that raising it ends all earlier snapshots.
    #   embedded_point     Every point up to this id has its vector.
    # rules: each version of the rules. Old ones stay, for snapshots.
    #   version            Counts from 1.
    #   document           `Rules` as JSON.
    # records: one row for each version of each key.
    #   seq                The place in the order of commits.
    #   key                What the versions of one thing share.
    #   version            Counts from 1 within the key, losers and removals included.
    #   outcome            'won', 'lost' or 'contested' against the current version, or 'retired' for a removal.
    #   mode               How the record arrived: see `Mode`.
    #   kind               One of `KINDS`.
    #   source             Where the record came from.
    #   author             Who wrote it.
    #   readers            A JSON list of callers and groups, or NULL for everyone.
    #   keeper             The author who named the readers and may always read, or ''.
    #   run                The run of an agent that the record belongs to.
    #   thread             The conversation that it belongs to.
    #   time               When it happened or was said.
    #   valid_until        When it expires, or NULL.
    #   standing           Whether it leads every pack.
    #   written            When the ledger stored it.
    #   fingerprint        The hash by which ingest knows an unchanged item.
    #   idempotency        A hash of the caller and the idempotency key, by which a retry is known.
    #   title, url         As given.
    #   reason             Why it has its outcome: see `Verdict`.
    #   trust              The writer's level of trust at the time.
    #   text               UTF-8. It is a BLOB because PostgreSQL's text can't hold NUL.
    # points: each distinct searchable text within a facet. The index holds one entry for each.
    #   id                 Grows in the order of insertion.
    #   digest             A hash of `context` and `text`.
    #   facet              A hash of the record's source, kind, readers and keeper. Searches filter by it.
    #   first_seq          The first record that had this text.
    #   context            The title and the headings, which are searched but not shown.
    #   text               The chunk's text, in UTF-8.
    # chunks: the pieces of each record.
    #   seq, position      The record, and the piece's place in it from 0.
    #   point, facet       The point that holds the text, and the facet of that point.
    #   tokens             The size in o200k_base.
    #   quoted             Whether the piece is a quote in a mail.
    #   locator, line      Where the piece lies in its original: a heading, page or symbol, and its first line.
    #   traits             The flags of `Trait`.
    # vectors: embeddings, which outlive any index.
    #   digest, model      The digest of a point, and the model that embedded it.
    #   vector             Little-endian float32, of length 1.
    # links: the names that a record goes by or refers to. See `core/links.py`.
    #   seq                The record.
    #   relation, name     Such as 'mentions' and 'ticket:PAY-7'.
    #   position           The chunk in which the name was found, or -1.
    # echoes: the quoted chunks that repeat an earlier mail. See `ledger/quoted_mail.py`.
    #   known_at           The `seq` of whichever of the two mails was stored second.
    #   seq, position      The quoted chunk.
    #   original           The `seq` of the mail that it repeats.
    # extracted: the records that extraction has dealt with.
    #   seq, job           The record, and 'facts' or 'summary'.
    #   batch              The highest `seq` among the records that were handled together.
    # dropped: what compaction dropped of ingested keys, so that unchanged input doesn't bring it back.
    #   key_digest         A hash of the key.
    #   fingerprint        That of the dropped version.
    #   readers            The key's last readers, which apply if it returns.
    # api_keys: the credentials of a server's callers.
    #   id                 Names the API key in lists, and to revoke it.
    #   name, group_names  The caller that it stands for, and that caller's groups.
    #   role, trust        One of `ROLES`, and one of `TRUSTS`.
    #   created, revoked   Times. `revoked` is NULL while the API key works.
    #   hash               A hash of the secret, which is itself never stored.
    # limits: the limits on callers and runs.
    #   scope              Whom they bind.
    #   document           `Limits` as JSON.
    # places: the paths that were given to ingest, with the options that later runs remember.
    #   path               As resolved.
    #   root               The folder that the keys of its files are relative to.
    #   source, readers    What its records get. The keys start with the source.
    #   participants_read  Whether a mail is for its sender and recipients.
    # files: each file that ingest has read.
    #   path, key          Where the file is, and the key that names it.
    #   stamp              Changes when the file does. '' makes the next ingest read the file again.
    #   records            How many records it gave.
    # holdings: which file has which key. A key is retired when no file has it any more.
    #   path, key          The file, and the key.
    #   line               The fingerprint of a log's line, or empty for a mirror.
    #   reading            The id of the pass that last saw the key there; '' once it is gone, and later 'former'.
    #   readers            The readers that this copy names.
    #   revised            When the original of this copy last changed, or 0.
    # failures: the files that ingest could not read.
    #   place, path        The path that was given to ingest, and the file.
    #   reason, time       What went wrong, and when.
    """
    CREATE TABLE store (
        id TEXT NOT NULL, model TEXT NOT NULL, head_seq BIGINT NOT NULL, rules_version BIGINT NOT NULL,
        erasures BIGINT NOT NULL, scrubbed BIGINT NOT NULL, compactions BIGINT NOT NULL, embedded_point BIGINT NOT NULL
    );
    CREATE TABLE rules (version INTEGER PRIMARY KEY, document TEXT NOT NULL);
    CREATE TABLE records (
        seq INTEGER PRIMARY KEY, key TEXT NOT NULL, version BIGINT NOT NULL,
        outcome TEXT NOT NULL, mode TEXT NOT NULL, kind TEXT NOT NULL, source TEXT NOT NULL, author TEXT NOT NULL,
        readers TEXT, keeper TEXT NOT NULL, run TEXT, thread TEXT, time BIGINT NOT NULL, valid_until BIGINT,
        standing BIGINT NOT NULL, written BIGINT NOT NULL, fingerprint BLOB NOT NULL, idempotency BLOB,
        title TEXT, url TEXT, reason TEXT, trust BIGINT NOT NULL, text BLOB NOT NULL
    );
    CREATE INDEX records_by_key ON records (key, seq);
    CREATE INDEX records_standing ON records (seq) WHERE standing = 1;
    CREATE UNIQUE INDEX records_by_idempotency ON records (idempotency) WHERE idempotency IS NOT NULL;
    CREATE TABLE points (
        id INTEGER PRIMARY KEY, digest BLOB NOT NULL, facet BIGINT NOT NULL, first_seq BIGINT NOT NULL,
        context TEXT NOT NULL, text BLOB NOT NULL
    );
    CREATE UNIQUE INDEX points_by_digest ON points (digest, facet);
    CREATE TABLE chunks (
        seq BIGINT NOT NULL, position BIGINT NOT NULL, point BIGINT NOT NULL, facet BIGINT NOT NULL,
        tokens BIGINT NOT NULL, quoted BIGINT NOT NULL, locator TEXT NOT NULL, line BIGINT, traits BIGINT NOT NULL,
        PRIMARY KEY (seq, position)
    ) WITHOUT ROWID;
    CREATE TABLE vectors (digest BLOB NOT NULL, model TEXT NOT NULL, vector BLOB NOT NULL, PRIMARY KEY (digest, model));
    CREATE TABLE links (
        seq BIGINT NOT NULL, relation TEXT NOT NULL, name TEXT NOT NULL, position BIGINT NOT NULL,
        PRIMARY KEY (seq, relation, name)
    ) WITHOUT ROWID;
    CREATE INDEX links_by_name ON links (name, relation);
    CREATE INDEX links_that_tie ON links (seq) WHERE relation IN ('needs', 'replaces');
    CREATE TABLE echoes (
        known_at BIGINT NOT NULL, seq BIGINT NOT NULL, position BIGINT NOT NULL, original BIGINT NOT NULL,
        PRIMARY KEY (known_at, seq, position, original)
    ) WITHOUT ROWID;
    CREATE TABLE extracted (
        seq BIGINT NOT NULL, job TEXT NOT NULL, batch BIGINT NOT NULL, PRIMARY KEY (seq, job)
    ) WITHOUT ROWID;
    CREATE INDEX extracted_by_batch ON extracted (batch);
    CREATE TABLE dropped (
        key_digest BLOB NOT NULL, fingerprint BLOB NOT NULL, readers TEXT, PRIMARY KEY (key_digest, fingerprint)
    ) WITHOUT ROWID;
    CREATE TABLE api_keys (
        id TEXT PRIMARY KEY, name TEXT NOT NULL, group_names TEXT NOT NULL, role TEXT NOT NULL, trust TEXT NOT NULL,
        created BIGINT NOT NULL, revoked BIGINT, hash BLOB NOT NULL UNIQUE
    );
    CREATE TABLE limits (scope TEXT PRIMARY KEY, document TEXT NOT NULL);
    CREATE INDEX records_in_quarantine ON records (seq) WHERE mode = 'quarantined';
    CREATE TABLE places (
        path TEXT PRIMARY KEY, root TEXT NOT NULL, source TEXT NOT NULL, readers TEXT, participants_read BIGINT
    );
    CREATE TABLE files (path TEXT PRIMARY KEY, key TEXT NOT NULL, stamp TEXT NOT NULL, records BIGINT NOT NULL);
    CREATE TABLE holdings (
        path TEXT NOT NULL, key TEXT NOT NULL, line BLOB NOT NULL, reading TEXT NOT NULL, readers TEXT,
        revised BIGINT NOT NULL, PRIMARY KEY (path, key, line)
    ) WITHOUT ROWID;
    CREATE TABLE failures (place TEXT NOT NULL, path TEXT NOT NULL, reason TEXT NOT NULL, time BIGINT NOT NULL);
    CREATE INDEX holdings_by_key ON holdings (key, line);
    CREATE INDEX holdings_released ON holdings (key) WHERE reading = ''
    """,
    # late_links: links that an ingest has found for records stored earlier. See `ledger/sync/late_links.py`.
    #   The columns are those of `links`.
    """
    CREATE TABLE late_links (
        seq BIGINT NOT NULL, relation TEXT NOT NULL, name TEXT NOT NULL, position BIGINT NOT NULL,
        PRIMARY KEY (seq, relation, name)
    ) WITHOUT ROWID
    """,
    # revisions: what the latest generations changed. See `ledger/generations.py`.
    #   generation         The value that `store.erasures` took.
    #   subject, id        0 and a random id of the generation, 1 and the `seq` of a record, 2 and the id of a point,
    #                      or 3 and 0 for everything.
    # urgent: the records that get their vectors ahead of a backlog. See `ledger/urgent.py`.
    # store:
    #   last_deleted_point The highest id of a deleted point. New points get higher ones.
    #   urgent_seq         Every urgent record up to this `seq` has its vectors.
    # published, postings, tallies, gates, stale_points: for an index on a server. See `ledger/postings.py`.
    # Three indexes let a deletion find what belonged to its records. The other two let a read pass over the versions
    # of a key that no longer count.
    """
    CREATE TABLE revisions (
        generation BIGINT NOT NULL, subject BIGINT NOT NULL, id BIGINT NOT NULL, PRIMARY KEY (generation, subject, id)
    ) WITHOUT ROWID;
    CREATE TABLE urgent (seq INTEGER PRIMARY KEY);
    CREATE TABLE published (
        collection_id TEXT NOT NULL, generation BIGINT NOT NULL, patterns TEXT NOT NULL, seq BIGINT NOT NULL,
        instant BIGINT NOT NULL, rewrites BIGINT NOT NULL
    );
    CREATE TABLE postings (
        tag BIGINT NOT NULL, time BIGINT NOT NULL, seq BIGINT NOT NULL, gate BIGINT NOT NULL,
        PRIMARY KEY (tag, time, seq, gate)
    ) WITHOUT ROWID;
    CREATE TABLE tallies (
        span BIGINT NOT NULL, gate BIGINT NOT NULL, measure TEXT NOT NULL, amount BIGINT NOT NULL,
        PRIMARY KEY (span, gate, measure)
    ) WITHOUT ROWID;
    CREATE TABLE gates (id INTEGER PRIMARY KEY, gate BLOB NOT NULL);
    CREATE TABLE stale_points (point INTEGER PRIMARY KEY);
    ALTER TABLE store ADD COLUMN last_deleted_point BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE store ADD COLUMN urgent_seq BIGINT NOT NULL DEFAULT 0;
    CREATE INDEX chunks_by_point ON chunks (point);
    CREATE INDEX echoes_by_seq ON echoes (seq);
    CREATE INDEX echoes_by_original ON echoes (original);
    CREATE INDEX later_versions ON records (key, outcome, seq) WHERE version > 1;
    DROP INDEX records_standing;
    CREATE INDEX standing_by_key ON records (key, seq) WHERE standing = 1
    """,
    # Indexes for a run's pins, and for listings.
    """
    CREATE INDEX records_by_run ON records (run, seq) WHERE run IS NOT NULL;
    CREATE INDEX records_by_source ON records (source, time, seq);
    CREATE INDEX records_by_time ON records (time, seq)
    """,
    # records:
    #   metadata, value    JSON, or NULL. See `core/fields.py`.
    #   utc_offset         By how many minutes the writer's clock was ahead of UTC.
    # spaces: the other spaces of the store. Only the default space has any. See `ledger/spaces.py`.
    #   id                 Random. It names the space's folder or schema.
    #   name               NULL once the space is dropped, until its files are gone too.
    #   created            When it was made.
    # key_spaces: which of those spaces has an API key, by the key's hash.
    """
    ALTER TABLE records ADD COLUMN metadata TEXT;
    ALTER TABLE records ADD COLUMN value TEXT;
    ALTER TABLE records ADD COLUMN utc_offset BIGINT NOT NULL DEFAULT 0;
    CREATE TABLE spaces (id TEXT PRIMARY KEY, name TEXT UNIQUE, created BIGINT NOT NULL);
    CREATE TABLE key_spaces (hash BLOB PRIMARY KEY, space TEXT NOT NULL)
    """,
    # sources: the sources of pinpack.toml. See `ledger/sync/source_states.py`.
    #   state              `SourceState` as JSON.
    # outages: the times in which packs warn of a source.
    #   failing_since      When the first of its runs failed.
    #   begins, ends       When the warning begins and ends. While the source fails, the end is beyond any time.
    """
    CREATE TABLE sources (name TEXT PRIMARY KEY, state TEXT NOT NULL);
    CREATE TABLE outages (
        source TEXT NOT NULL, failing_since BIGINT NOT NULL, begins BIGINT NOT NULL, ends BIGINT NOT NULL,
        PRIMARY KEY (source, ends)
    ) WITHOUT ROWID
    """,
)

POSTING_TABLES = ("published", "postings", "tallies", "gates", "stale_points")

AUDIT_LOG_MIGRATIONS = (
    # packs: one row for each pack that was made.
    #   time, id           When the pack was made, and its id.
    #   chain              The id of the first pack along `after`.
    #   caller, run        Who asked, and for which run.
    #   tokens             The size of the pack.
    #   drawn_tokens       The size of the whole records that its items came from.
    #   entry              `LoggedPack` as JSON.
    # usage: what has been used of each limit.
    #   scope, counter     Whose use it is, and of what.
    #   second             When it was used, in seconds since 1970; or 0 for a total that never lapses.
    #   amount             How much was used.
    """
    CREATE TABLE packs (
        time BIGINT NOT NULL, id TEXT NOT NULL, chain TEXT NOT NULL, caller TEXT NOT NULL, run TEXT,
        tokens BIGINT NOT NULL, drawn_tokens BIGINT NOT NULL, entry BLOB NOT NULL
    );
    CREATE UNIQUE INDEX packs_by_time ON packs (time, id);
    CREATE INDEX packs_by_id ON packs (id);
    CREATE INDEX packs_by_chain ON packs (chain);
    CREATE TABLE usage (
        scope TEXT NOT NULL, counter TEXT NOT NULL, second BIGINT NOT NULL, amount BIGINT NOT NULL,
        PRIMARY KEY (scope, counter, second)
    ) WITHOUT ROWID
    """,
    # blankings: what erasures have left to be blanked in `packs`.
    #   id                 Random.
    #   blanking           `Blanking` as JSON.
    """
    CREATE TABLE blankings (id BIGINT PRIMARY KEY, blanking BLOB NOT NULL)
    """,
    # packs:
    #   conversation       The caller's name for the conversation that the pack belongs to, or NULL.
    """
    ALTER TABLE packs ADD COLUMN conversation TEXT;
    CREATE INDEX packs_by_conversation ON packs (conversation, caller, time) WHERE conversation IS NOT NULL
    """,
)


def migrate(database: Database, migrations: Sequence[str] = MIGRATIONS) -> None:
    """Bring the schema up to date, in one transaction."""
    with database.read_transaction() as transaction:
        if _schema_version(database, transaction, len(migrations)) == len(migrations):
            return
    with database.write_transaction() as transaction:
        transaction.execute("CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY)")
        done = _schema_version(database, transaction, len(migrations))
        for number, script in enumerate(migrations[done:], done + 1):
            for statement in script.split(";"):
                transaction.execute(statement)
            transaction.execute("INSERT INTO migrations VALUES (?)", (number,))


def _schema_version(database: Database, transaction: Transaction, newest: int) -> int:
    if not database.has_table(transaction, "migrations"):
        return 0
    version = select_number(transaction, "SELECT coalesce(max(number), 0) FROM migrations")
    if version > newest:
        raise StoreError(f"The store has schema {version}, and this Pinpack knows only {newest}. Upgrade Pinpack.")
    return version

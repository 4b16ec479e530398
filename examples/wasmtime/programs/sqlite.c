/* Fills, indexes, queries and changes a database in memory. */
#include "driver.h"
#include <sqlite3.h>

enum { CUSTOMERS = 5000, ORDERS = 40000, TEXT = 1 << 16 };

static const char *const STATEMENTS[] = {
    "CREATE INDEX by_customer ON orders(customer, amount)",
    "CREATE INDEX by_name ON customers(name)",
    "SELECT region, count(*), sum(amount), avg(amount) FROM orders JOIN customers"
    " ON customers.id = customer GROUP BY region ORDER BY region",
    "SELECT id, upper(note) FROM orders WHERE note LIKE '%ab%c%' ORDER BY note, id",
    "SELECT id, rank() OVER w, sum(amount) OVER w FROM orders WHERE id % 3 = 0"
    " WINDOW w AS (PARTITION BY customer % 50 ORDER BY amount, id) ORDER BY id",
    "SELECT name, (SELECT max(amount) FROM orders WHERE customer = customers.id)"
    " FROM customers ORDER BY name, id",
    "WITH RECURSIVE walk(step, x) AS (SELECT 0, 1 UNION ALL SELECT step + 1, x * 48271 % 2147483647"
    " FROM walk WHERE step < 30000) SELECT count(DISTINCT x % 9973), max(x) FROM walk",
    "SELECT json_object('id', id, 'note', note) ->> '$.note' FROM orders WHERE id % 10 = 0",
    "UPDATE orders SET amount = amount * 3 % 10007, note = note || id WHERE id % 4 = 1",
    "DELETE FROM orders WHERE amount % 5 = 0",
    "SELECT count(*), sum(amount), sum(length(note)) FROM orders",
    "PRAGMA integrity_check",
};

static sqlite3 *db;

static sqlite3_stmt *prepare(const char *sql) {
    sqlite3_stmt *statement;
    REQUIRE(sqlite3_prepare_v2(db, sql, -1, &statement, NULL) == SQLITE_OK);
    return statement;
}

/* Inserts rows of a number below `first`, one below `second`, and a piece of `text`. */
static void insert(const char *sql, int rows, int first, int second, const char *text) {
    sqlite3_stmt *statement = prepare(sql);
    while (rows-- > 0) {
        sqlite3_bind_int(statement, 1, random_below(first));
        sqlite3_bind_int(statement, 2, random_below(second));
        const char *piece = text + random_below(TEXT - 64);
        sqlite3_bind_text(statement, 3, piece, 4 + random_below(60), SQLITE_STATIC);
        REQUIRE(sqlite3_step(statement) == SQLITE_DONE);
        sqlite3_reset(statement);
    }
    sqlite3_finalize(statement);
}

static void query(const char *sql) {
    sqlite3_stmt *statement = prepare(sql);
    uint64_t sum = CHECKSUM_START;
    int rows = 0, status;
    for (; (status = sqlite3_step(statement)) == SQLITE_ROW; rows++) {
        for (int column = 0; column < sqlite3_column_count(statement); column++) {
            const unsigned char *text = sqlite3_column_text(statement, column);
            sum = checksum(sum, text, sqlite3_column_bytes(statement, column));
        }
    }
    REQUIRE(status == SQLITE_DONE);
    sqlite3_finalize(statement);
    printf("%-32.32s %5d rows, checksum %016llx\n", sql, rows, (unsigned long long)sum);
}

int main(int argc, char **argv) {
    static char text[TEXT];
    for (int left = rounds(argc, argv, 2); left > 0; left--) {
        fill(text, TEXT);
        for (int i = 0; i < TEXT; i++) {
            if (text[i] < ' ') text[i] = '_';
        }
        REQUIRE(sqlite3_open(":memory:", &db) == SQLITE_OK);
        query("PRAGMA temp_store = MEMORY");
        query("CREATE TABLE customers(id INTEGER PRIMARY KEY, region, since, name)");
        query("CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, amount, note)");
        query("BEGIN");
        insert("INSERT INTO customers VALUES (NULL, ?, ?, ?)", CUSTOMERS, 40, 3650, text);
        insert("INSERT INTO orders VALUES (NULL, ?, ?, ?)", ORDERS, CUSTOMERS, 100000, text);
        query("COMMIT");
        for (size_t i = 0; i < sizeof STATEMENTS / sizeof *STATEMENTS; i++) query(STATEMENTS[i]);
        REQUIRE(sqlite3_close(db) == SQLITE_OK);
    }
}

BEGIN;
CREATE TABLE category (id INTEGER PRIMARY KEY, name TEXT NOT NULL, parent_id INTEGER REFERENCES category);
CREATE TABLE product (id INTEGER PRIMARY KEY, category_id INTEGER NOT NULL REFERENCES category, name TEXT NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT NOT NULL, country TEXT NOT NULL, home_id INTEGER REFERENCES address);
CREATE TABLE address (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customer, street TEXT NOT NULL);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customer, placed TEXT NOT NULL);
CREATE TABLE order_line (
    order_id INTEGER NOT NULL REFERENCES orders,
    line INTEGER NOT NULL,
    product_id INTEGER NOT NULL REFERENCES product,
    quantity INTEGER NOT NULL,
    PRIMARY KEY (order_id, line)
);
CREATE TABLE setting (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE INDEX orders_customer ON orders (customer_id);

CREATE TEMP TABLE number AS WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 12000) SELECT n FROM up;
PRAGMA defer_foreign_keys = ON;
INSERT INTO category SELECT n, 'Category ' || n, nullif(n / 5, 0) FROM number WHERE n <= 40;
INSERT INTO product SELECT n, n % 31 + 10, 'Product ' || n, 199 + n * 37 % 9000 FROM number WHERE n <= 3000;
INSERT INTO customer SELECT n, 'Customer ' || n, substr('DEFRITESPLNLSEUSBRJP', n % 10 * 2 + 1, 2), n FROM number WHERE n <= 1000;
INSERT INTO address SELECT n, (n - 1) % 1000 + 1, n || ' High Street' FROM number WHERE n <= 1400;
INSERT INTO orders SELECT n, n * 7 % 1000 + 1, date('2026-01-01', (n % 365) || ' days') FROM number WHERE n <= 4000;
INSERT INTO order_line SELECT (n + 2) / 3, n % 3 + 1, n * n % 2999 + 1, n % 4 + 1 FROM number;
INSERT INTO setting VALUES ('currency', 'EUR'), ('shop_name', 'Demo');
COMMIT;

CREATE TABLE customer (id integer PRIMARY KEY, name text, country text);
CREATE TABLE orders (id integer PRIMARY KEY, customer_id integer NOT NULL REFERENCES customer);
CREATE TABLE setting (id integer PRIMARY KEY);

CREATE TABLE customer (id serial PRIMARY KEY, name text NOT NULL, country char(2) NOT NULL, home_id integer);
CREATE TABLE address (id serial PRIMARY KEY, customer_id integer NOT NULL REFERENCES customer, street text NOT NULL);
ALTER TABLE customer ADD FOREIGN KEY (home_id) REFERENCES address;
CREATE TABLE orders (id serial PRIMARY KEY, customer_id integer NOT NULL REFERENCES customer, placed date NOT NULL);

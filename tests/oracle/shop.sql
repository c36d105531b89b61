CREATE TABLE {crm}.region (id NUMBER(4) CONSTRAINT region_pk PRIMARY KEY, code CHAR(4) CONSTRAINT region_code UNIQUE)
/
CREATE TABLE {crm}.customer (
  id NUMBER(10) GENERATED ALWAYS AS IDENTITY CONSTRAINT customer_pk PRIMARY KEY,
  region_id NUMBER(4) NOT NULL CONSTRAINT customer_region REFERENCES {crm}.region (id),
  name VARCHAR2(40 CHAR) DEFAULT 'nobody' NOT NULL,
  referrer_id NUMBER(10) CONSTRAINT customer_referrer REFERENCES {crm}.customer (id),
  best_order_id NUMBER(10),
  notes CLOB,
  photo BLOB
)
/
CREATE SEQUENCE {sales}.order_numbers START WITH 500 NOCACHE
/
GRANT REFERENCES ON {crm}.customer TO {sales}
/
CREATE TABLE {sales}.orders (
  id NUMBER(10) DEFAULT {sales}.order_numbers.NEXTVAL CONSTRAINT orders_pk PRIMARY KEY,
  customer_id NUMBER(10) NOT NULL CONSTRAINT orders_customer REFERENCES {crm}.customer (id),
  placed DATE,
  total NUMBER(12,2) CONSTRAINT orders_total CHECK (total >= 0)
)
/
CREATE INDEX {sales}.orders_by_customer ON {sales}.orders (customer_id)
/
GRANT REFERENCES ON {sales}.orders TO {crm}
/
ALTER TABLE {crm}.customer ADD CONSTRAINT customer_best_order FOREIGN KEY (best_order_id) REFERENCES {sales}.orders (id)
/
CREATE TABLE {sales}.item (
  order_id NUMBER(10) CONSTRAINT item_order REFERENCES {sales}.orders (id) ON DELETE CASCADE,
  n NUMBER(5),
  amount NUMBER(6),
  doubled NUMBER(7) GENERATED ALWAYS AS (amount * 2) VIRTUAL,
  CONSTRAINT item_pk PRIMARY KEY (order_id, n)
)
/
CREATE INDEX {sales}.item_by_amount ON {sales}.item (amount)
/
CREATE TABLE {sales}.parcel (
  order_id NUMBER(10),
  n NUMBER(5),
  CONSTRAINT parcel_item FOREIGN KEY (order_id, n) REFERENCES {sales}.item (order_id, n)
)
/
CREATE TABLE {sales}.tag (
  order_id NUMBER(10),
  word VARCHAR2(10),
  CONSTRAINT tag_pk PRIMARY KEY (order_id, word)
) ORGANIZATION INDEX
/
ALTER TABLE {sales}.tag ADD CONSTRAINT tag_order FOREIGN KEY (order_id) REFERENCES {sales}.orders (id) ENABLE NOVALIDATE

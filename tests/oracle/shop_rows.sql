INSERT INTO {crm}.region SELECT 1, 'N' FROM dual UNION ALL SELECT 2, 'S' FROM dual UNION ALL SELECT 3, 'W' FROM dual
/
INSERT INTO {crm}.customer (region_id, name, notes, photo) VALUES (2, 'Ada', EMPTY_CLOB(), EMPTY_BLOB())
/
INSERT INTO {crm}.customer (region_id, name, referrer_id) VALUES (1, 'Zoë', 1)
/
INSERT INTO {crm}.customer (region_id, name) VALUES (1, 'Bo')
/
INSERT INTO {crm}.customer (region_id, name) VALUES (3, 'Cy')
/
INSERT INTO {sales}.orders VALUES (10, 1, DATE '2026-01-01', 1)
/
INSERT INTO {sales}.orders VALUES (20, 2, TO_DATE('2026-02-03 04:05:06', 'YYYY-MM-DD HH24:MI:SS'), 99.95)
/
INSERT INTO {sales}.orders VALUES (21, 2, NULL, 100)
/
INSERT INTO {sales}.orders VALUES (30, 3, DATE '2026-03-01', 3)
/
INSERT INTO {sales}.orders VALUES (40, 4, DATE '2026-04-01', 4)
/
UPDATE {crm}.customer SET best_order_id = CASE id WHEN 1 THEN 30 WHEN 2 THEN 20 END
/
INSERT INTO {sales}.item (order_id, n, amount)
SELECT o.id, places.n, places.n FROM {sales}.orders o, (SELECT LEVEL AS n FROM dual CONNECT BY LEVEL <= {items}) places
WHERE o.id = 20 OR places.n <= 2
/
INSERT INTO {sales}.parcel SELECT order_id, n FROM {sales}.item WHERE n IN (2, {items})
/
INSERT INTO {sales}.parcel VALUES (20, NULL)
/
INSERT INTO {sales}.tag SELECT id, 'gift' FROM {sales}.orders UNION ALL SELECT 20, 'rush' FROM dual

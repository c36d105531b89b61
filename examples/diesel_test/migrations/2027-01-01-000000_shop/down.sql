DROP TABLE orders;
DROP TABLE address;
DROP TABLE customer;

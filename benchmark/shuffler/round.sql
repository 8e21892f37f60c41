-- SPDX-License-Identifier: GPL-2.0-only
-- One round: fill, index, join, group, search, change and drop two tables.
CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT, region INTEGER);
CREATE TABLE purchase (id INTEGER PRIMARY KEY, customer INTEGER, cents INTEGER, note TEXT);
INSERT INTO customer
    SELECT value, printf('name %x', value * 2654435761 % 1000003), value % 37
    FROM generate_series(1, 10000);
INSERT INTO purchase
    SELECT value, value * 7919 % 10000 + 1, value * 104729 % 50000, hex(value * 48271 % 65537)
    FROM generate_series(1, 60000);
CREATE INDEX by_customer ON purchase (customer);
CREATE INDEX by_name ON customer (name);
SELECT region, sum(cents) FROM customer JOIN purchase ON purchase.customer = customer.id
    GROUP BY region ORDER BY 2 DESC LIMIT 3;
SELECT count(DISTINCT note) FROM purchase WHERE note LIKE '%31%3%';
SELECT max(running) FROM
    (SELECT sum(cents) OVER (PARTITION BY customer ORDER BY id) AS running FROM purchase);
UPDATE purchase SET customer = customer / 2 + 1 WHERE cents % 3 = 0;
DELETE FROM purchase WHERE customer IN (SELECT id FROM customer WHERE name > 'name c');
SELECT count(*), sum(cents) FROM purchase;
DROP TABLE purchase;
DROP TABLE customer;

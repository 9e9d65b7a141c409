CREATE TABLE customers (id BIGINT, country STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = '$CHANGES/customers.jsonl', 'format' = 'debezium-json');

CREATE TABLE orders (id BIGINT, customer_id BIGINT, amount DECIMAL(18, 2), status STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = '$CHANGES/orders.jsonl', 'format' = 'debezium-json');

SELECT c.country, COUNT(*) AS orders, SUM(o.amount) AS total, MAX(o.amount) AS largest
FROM orders o JOIN customers c ON c.id = o.customer_id WHERE o.status = 'paid' GROUP BY c.country

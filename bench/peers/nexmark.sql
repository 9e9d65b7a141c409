CREATE TABLE people (
    person BIGINT, name STRING, email_address STRING, credit_card STRING, city STRING, state STRING, date_time BIGINT, extra STRING,
    ts AS TO_TIMESTAMP_LTZ(date_time, 3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '$EVENTS/people');
CREATE TABLE auctions (
    auction BIGINT, item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT, date_time BIGINT, expires BIGINT,
    person BIGINT, category BIGINT, extra STRING,
    ts AS TO_TIMESTAMP_LTZ(date_time, 3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '$EVENTS/auctions');
CREATE TABLE bids (
    auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time BIGINT, extra STRING,
    ts AS TO_TIMESTAMP_LTZ(date_time, 3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '$EVENTS/bids');

-- q0
SELECT auction, bidder, price, date_time, extra FROM bids

-- q1
SELECT auction, bidder, price * 0.908 AS euros, date_time, extra FROM bids

-- q2
SELECT auction, price FROM bids WHERE auction % 123 = 0

-- q3
SELECT name, city, state, auction FROM auctions JOIN people USING (person)
WHERE category = 10 AND state IN ('or', 'id', 'ca')

-- q4, updated by category
SELECT category, AVG(best) AS mean FROM (
    SELECT lot.auction, category, MAX(price) AS best
    FROM auctions lot JOIN bids bid ON bid.auction = lot.auction AND bid.date_time BETWEEN lot.date_time AND expires
    GROUP BY lot.auction, category
) GROUP BY category

-- q5
WITH counts AS (
    SELECT window_start, window_end, auction, COUNT(*) AS bids
    FROM HOP(TABLE bids, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
    GROUP BY window_start, window_end, auction
), most AS (
    SELECT window_start, window_end, MAX(bids) AS bids FROM counts GROUP BY window_start, window_end
)
SELECT auction, counts.bids FROM counts JOIN most
ON counts.window_start = most.window_start AND counts.window_end = most.window_end AND counts.bids = most.bids

-- q7
WITH windowed AS (
    SELECT * FROM TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '10' SECOND)
), highest AS (
    SELECT window_start, window_end, MAX(price) AS price FROM windowed GROUP BY window_start, window_end
)
SELECT auction, bid.price, bidder, date_time, extra FROM windowed bid JOIN highest
ON bid.window_start = highest.window_start AND bid.window_end = highest.window_end AND bid.price = highest.price

-- q8
WITH joined AS (
    SELECT window_start, window_end, person, name FROM TUMBLE(TABLE people, DESCRIPTOR(ts), INTERVAL '10' SECOND)
    GROUP BY window_start, window_end, person, name
), selling AS (
    SELECT window_start, window_end, person FROM TUMBLE(TABLE auctions, DESCRIPTOR(ts), INTERVAL '10' SECOND)
    GROUP BY window_start, window_end, person
)
SELECT joined.person, name, joined.window_start FROM joined JOIN selling
ON joined.window_start = selling.window_start AND joined.window_end = selling.window_end AND joined.person = selling.person

-- q9, updated by auction
SELECT auction, item_name, description, initial_bid, reserve, opened, expires, seller, category, lot_extra,
    bidder, price, date_time, extra
FROM (
    SELECT lot.auction, item_name, description, initial_bid, reserve, lot.date_time AS opened, expires, person AS seller,
        category, lot.extra AS lot_extra, bidder, price, bid.date_time, bid.extra,
        ROW_NUMBER() OVER (PARTITION BY lot.auction ORDER BY price DESC, bid.date_time, bidder) AS place
    FROM auctions lot JOIN bids bid ON bid.auction = lot.auction AND bid.date_time BETWEEN lot.date_time AND expires
) WHERE place = 1

-- q11
SELECT bidder, COUNT(*) AS bids, window_start, window_end
FROM SESSION(TABLE bids PARTITION BY bidder, DESCRIPTOR(ts), INTERVAL '10' SECOND)
GROUP BY window_start, window_end, bidder

-- q13
SELECT auction, bidder, price, date_time, look_up(auction % 10000) AS label FROM bids

-- q14
SELECT auction, bidder, price * 0.908 AS euros,
    CASE WHEN HOUR(ts) BETWEEN 8 AND 18 THEN 'day' WHEN HOUR(ts) NOT BETWEEN 7 AND 19 THEN 'night' ELSE 'twilight' END AS daytime,
    date_time, extra, count_letter(extra, 'c') AS letters
FROM bids WHERE price * 0.908 > 1000000 AND price * 0.908 < 50000000

-- q15, updated by day
SELECT date_time / 86400000 AS `day`, $BANDS FROM bids GROUP BY date_time / 86400000

-- q16, updated by channel, day
SELECT channel, date_time / 86400000 AS `day`, MAX(date_time / 60000) AS last_minute, $BANDS
FROM bids GROUP BY channel, date_time / 86400000

-- q17, updated by auction, day
SELECT auction, date_time / 86400000 AS `day`, COUNT(*) AS bids,
    COUNT(*) FILTER (WHERE price < 10000) AS low,
    COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle,
    COUNT(*) FILTER (WHERE price >= 1000000) AS high,
    MIN(price) AS cheapest, MAX(price) AS dearest, AVG(price) AS mean, SUM(price) AS total
FROM bids GROUP BY auction, date_time / 86400000

-- q18, updated by auction, bidder
SELECT auction, bidder, price, channel, url, date_time, extra
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY ts DESC) AS place FROM bids)
WHERE place = 1

-- q19, updated by auction, place
SELECT auction, bidder, price, channel, url, date_time, extra, place
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC) AS place FROM bids)
WHERE place <= 10

-- q20
SELECT bid.auction, bidder, price, channel, url, bid.date_time, bid.extra,
    item_name, description, initial_bid, reserve, lot.date_time AS opened, expires, person, category, lot.extra AS lot_extra
FROM bids bid JOIN auctions lot ON bid.auction = lot.auction WHERE category = 10

-- q21
SELECT * FROM (
    SELECT auction, bidder, price, channel,
        CASE LOWER(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
        ELSE REGEXP_EXTRACT(url, '(?:^|&)channel_id=([^&]*)', 1) END AS channel_id
    FROM bids
) WHERE channel_id IS NOT NULL

-- q22
SELECT auction, bidder, price, channel,
    SPLIT_INDEX(url, '/', 3) AS first_folder, SPLIT_INDEX(url, '/', 4) AS second_folder, SPLIT_INDEX(url, '/', 5) AS third_folder
FROM bids

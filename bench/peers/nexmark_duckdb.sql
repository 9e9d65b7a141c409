CREATE VIEW auctions AS FROM read_json('$EVENTS/auctions/*.jsonl');
CREATE VIEW bids AS FROM read_json('$EVENTS/bids/*.jsonl');

-- q0
SELECT auction, bidder, price, date_time, extra FROM bids

-- q2
SELECT auction, price FROM bids WHERE auction % 123 = 0

-- q4, updated by category
SELECT category, SUM(best) // COUNT(*) AS mean FROM (
    SELECT lot.auction, category, MAX(price) AS best
    FROM auctions lot JOIN bids bid ON bid.auction = lot.auction AND bid.date_time BETWEEN lot.date_time AND expires
    GROUP BY ALL
) GROUP BY category

-- q5
WITH slices AS (
    SELECT date_time // 2000 AS slice, auction, COUNT(*) AS bids FROM bids GROUP BY ALL
), counts AS (
    SELECT slice - back AS start, auction, SUM(bids) AS bids FROM slices, range(5) backs(back) GROUP BY ALL
)
SELECT auction, bids FROM counts QUALIFY bids = MAX(bids) OVER (PARTITION BY start)

-- q17, updated by auction, day
SELECT auction, date_time // 86400000 AS day, COUNT(*) AS bids,
    COUNT(*) FILTER (WHERE price < 10000) AS low,
    COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle,
    COUNT(*) FILTER (WHERE price >= 1000000) AS high,
    MIN(price) AS cheapest, MAX(price) AS dearest, SUM(price) // COUNT(*) AS mean, SUM(price) AS total
FROM bids GROUP BY ALL

-- q20
SELECT bid.auction, bidder, price, channel, url, bid.date_time, bid.extra,
    item_name, description, initial_bid, reserve, lot.date_time AS opened, expires, person, category, lot.extra AS lot_extra
FROM bids bid JOIN auctions lot ON bid.auction = lot.auction WHERE category = 10

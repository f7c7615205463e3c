-- Run with: favilla sql -f examples/weekly_visits.sql
CREATE TEMP VIEW visits AS
SELECT date_add(DATE '2025-01-06', CAST(id % 28 AS INT)) AS day,
       id * id % 997 AS visitor,
       CASE WHEN id % 5 < 2 THEN 'mobile' ELSE 'desktop' END AS device
FROM range(10000);

SELECT weekofyear(day) AS week,
       coalesce(device, 'all') AS devices,
       count(*) AS visits,
       count(DISTINCT visitor) AS visitors
FROM visits
GROUP BY GROUPING SETS ((weekofyear(day), device), (weekofyear(day)))
ORDER BY week, devices;

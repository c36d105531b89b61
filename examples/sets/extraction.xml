<?xml version="1.0" encoding="UTF-8"?>
<!-- The best German customers of the demo's shop. SHOP_URL names that database. -->
<extraction-set version="1" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
                xsi:noNamespaceSchemaLocation="../../schemas/dbsubset.xsd">
  <param name="country" value="DE"/>
  <controller name="shop" url="${SHOP_URL}">
    <all-rows block="01" table="setting" comment="The application cannot start without it"/>

    <!-- Commands are the only rules that write to a source. They end before the snapshot opens. -->
    <command block="10">
      DROP TABLE IF EXISTS best;
      CREATE TABLE best AS SELECT customer_id FROM orders GROUP BY customer_id HAVING max(placed) >= '2026-11-01';
      CREATE INDEX best_customer ON best (customer_id);
    </command>
    <where-clause block="50" table="customer" limit="20">
      country = :country AND id IN (SELECT customer_id FROM best)
    </where-clause>

    <!-- Foreign keys give their own rules. This only limits one of them. -->
    <descent key="orders(customer_id)" cap="2" order="placed DESC"/>

    <!-- A run that misses this is refused before anything is loaded. -->
    <expect table="orders" min="1" max="100"/>

    <command stage="3" block="60">DROP TABLE best</command>
  </controller>
</extraction-set>

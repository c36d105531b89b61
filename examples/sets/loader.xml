<?xml version="1.0" encoding="UTF-8"?>
<!-- Loads the extraction into the database that DEV_URL names. Blocks run in strict order. -->
<loader-set version="1" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
            xsi:noNamespaceSchemaLocation="../../schemas/dbsubset.xsd">
  <controller name="dev" url="${DEV_URL}" source="shop">
    <schema-manager block="05"/>
    <foreign-key-manager block="10" mode="disable"/>
    <trigger-manager block="15" mode="disable"/>

    <!-- Without replace="true", a target that holds rows is refused. -->
    <truncate-manager block="20" replace="true"/>
    <index-manager block="25" mode="disable"/>

    <!-- What a list does not name is marked. -->
    <load-manager block="30" errors="none">
      <object table="setting" marked="true"/>
    </load-manager>
    <index-manager block="35" mode="enable"/>
    <foreign-key-manager block="40" mode="enable"/>
    <trigger-manager block="45" mode="enable"/>
    <sequence-manager block="50"/>

    <command block="55">UPDATE setting SET value = 'Development' WHERE name = 'shop_name'</command>
  </controller>
</loader-set>

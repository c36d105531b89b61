//! The part of what `diesel print-schema` writes that the test names.

diesel::table! { customer { id -> Integer, name -> Text, country -> Text } }
diesel::table! { orders { id -> Integer, customer_id -> Integer, placed -> Text } }
diesel::table! { order_line (order_id, line) { order_id -> Integer, line -> Integer } }
diesel::joinable!(orders -> customer (customer_id));
diesel::allow_tables_to_appear_in_same_query!(customer, orders);

//! Oracle's types, at their edges.

use dbsubset::Subset;
use dbsubset::model::{NewValue, Via};

use crate::server::Server;
use crate::shop::{FLASHBACK, READING};

const TABLES: &str = "
CREATE TABLE plain (
  id NUMBER(18) PRIMARY KEY, exact NUMBER, money NUMBER(38,10), single BINARY_FLOAT, wide BINARY_DOUBLE, padded CHAR(5),
  national NVARCHAR2(10), bytes RAW(8), dated DATE, stamped TIMESTAMP(6), zoned TIMESTAMP(6) WITH TIME ZONE,
  localized TIMESTAMP(6) WITH LOCAL TIME ZONE, days INTERVAL DAY(5) TO SECOND(6), months INTERVAL YEAR(4) TO MONTH)
/
INSERT INTO plain (id) VALUES (0)
/
INSERT INTO plain VALUES (999999999999999999, 12345678901234567890123456789012345678, -1234567890123456789012345678.0123456789,
  0.1, 0.1, 'ab', 'größe', HEXTORAW('00FF'), DATE '9999-12-31', TIMESTAMP '2024-02-29 23:59:59.000001',
  TO_TIMESTAMP_TZ('2026-03-29 02:30:00.5 -03:30', 'YYYY-MM-DD HH24:MI:SS.FF TZH:TZM'),
  TO_TIMESTAMP_TZ('2026-03-29 02:30:00.5 +05:00', 'YYYY-MM-DD HH24:MI:SS.FF TZH:TZM'),
  INTERVAL '3 04:05:06.789' DAY TO SECOND, INTERVAL '12-11' YEAR TO MONTH)
/
INSERT INTO plain (id, exact, wide, days, months) VALUES (-1, 0.000000000000000000000000000000000000000000000000001,
  BINARY_DOUBLE_INFINITY, INTERVAL '-1 00:00:00.5' DAY TO SECOND, INTERVAL '-1-2' YEAR TO MONTH)
/
CREATE TABLE old_text (id NUMBER(1), body LONG)
/
CREATE TABLE old_bytes (id NUMBER(1), body LONG RAW)";

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn every_type_arrives_value_for_value() {
    let server = Server::shared();
    let (source, target) = (server.user("FROM", FLASHBACK), server.user("TO", &[READING, FLASHBACK].concat()));
    let (from, to) = (source.session(), target.session());
    from.run(TABLES);
    from.0.execute("INSERT INTO old_text VALUES (1, :1)", &[&"long ".repeat(20_000)]).unwrap();
    from.0.execute("INSERT INTO old_bytes VALUES (1, :1)", &[&vec![7_u8; 70_000]]).unwrap();
    from.0.commit().unwrap();
    let subset = Subset::of(source.url()).schema(&source.name).all("plain").all("old_text").all("old_bytes");
    let job = subset.copy_to(target.url()).map_schema(&source.name, &target.name).replace(true);
    // The fastest way streams the tables that have a LONG, and no other.
    for via in [Via::Stream, Via::Neutral, Via::Fastest] {
        job.clone().via(via.clone()).await.unwrap();
        let zone = "SELECT TO_CHAR(zoned, 'SYYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM') FROM plain WHERE id > 0";
        assert_eq!(to.list(zone), " 2026-03-29 02:30:00.500000000 -03:30", "{via}");
        assert_eq!(to.rows("SELECT * FROM plain"), from.rows("SELECT * FROM plain"), "{via}");
        assert!(["SELECT * FROM old_text", "SELECT * FROM old_bytes"].iter().all(|sql| to.rows(sql) == from.rows(sql)));
        // No backup can hold a LONG, so its rows are not replaced.
        let error = job.clone().via(via.clone()).await.unwrap_err();
        assert!(error.is_refusal() && error.to_string().contains("LONG"), "{error}");
        to.run("TRUNCATE TABLE old_text\n/\nTRUNCATE TABLE old_bytes");
    }
    let error = job.clone().via(Via::Direct).await.unwrap_err();
    assert!(error.is_refusal() && error.to_string().contains("LONG"), "{error}");
    for (column, text, words) in [("exact", "1e130", "range of NUMBER"), ("days", "P1M", "has months")] {
        let job =
            job.clone().via(Via::Stream).replace_value(format!("plain.{column}"), NewValue::Constant(text.into()));
        let error = job.await.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

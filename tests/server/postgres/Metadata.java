import java.math.BigDecimal;
import java.sql.*;

/** Prints what a tool learns through the JDBC driver, a row a line. */
public class Metadata {
    public static void main(String[] given) throws SQLException {
        try (Connection db = DriverManager.getConnection(given[0], "any", given[1])) {
            DatabaseMetaData about = db.getMetaData();
            print("catalog", about.getCatalogs(), 1);
            print("schema", about.getSchemas(), 1);
            print("table", about.getTables(null, "%", "%", new String[] {"TABLE", "VIEW"}), 2, 3, 4);
            print("column", about.getColumns(null, "raw", "orders", "%"), 4, 6, 7, 9, 17);
            print("key", about.getPrimaryKeys(null, "raw", "orders"), 4);
            print("key", about.getImportedKeys(null, "raw", "orders"), 4);
            print("key", about.getIndexInfo(null, "raw", "orders", false, true), 6);
            print("type", about.getTypeInfo(), 1);
            print("routine", about.getFunctions(null, "raw", "%"), 3);
            print("routine", about.getProcedures(null, "raw", "%"), 3);
            System.out.println("keywords " + !about.getSQLKeywords().isEmpty() + " " + db.isValid(9));

            db.setReadOnly(true);
            db.setAutoCommit(false);
            PreparedStatement query = db.prepareStatement(
                "SELECT id, price, day, tags FROM raw.orders WHERE price > ? AND day > ? ORDER BY 1");
            query.setFetchSize(2);
            // From the sixth run on, the driver prepares on the server and reads binary values.
            for (int run = 0; run < 7; run++) {
                query.setBigDecimal(1, new BigDecimal("0.50"));
                query.setDate(2, Date.valueOf("2026-01-01"));
                print("row", query.executeQuery(), 1, 2, 3);
            }
            db.commit();
        }
    }

    static void print(String what, ResultSet rows, int... columns) throws SQLException {
        while (rows.next()) {
            StringBuilder line = new StringBuilder(what);
            for (int column : columns) line.append(" ").append(rows.getObject(column));
            System.out.println(line);
        }
    }
}

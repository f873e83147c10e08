-- An asset of a deployed project, whether or not it has been built.
CREATE TABLE assets (
    table_name VARCHAR,  -- The table that it builds.
    repository VARCHAR,  -- The project's name.
    path VARCHAR,        -- The project's file that defines it.
    language VARCHAR,    -- sql, python, file, load or database.
    materialize VARCHAR, -- table, incremental, history, view or artifact.
    owner VARCHAR,       -- The owner that its file names.
    description VARCHAR  -- Its description.
);

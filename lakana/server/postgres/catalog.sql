-- What the SQL port has of pg_catalog and information_schema, over what the caller may read.
-- A definition begins at the start of a line. A name in braces is one of the sources in catalog.py,
-- whose columns begin with _ so that a function's argument cannot be taken for one of them.

VIEW pg_namespace AS SELECT _oid oid, _name nspname, 10 nspowner, NULL::TEXT[] nspacl FROM {schemas};
VIEW pg_class AS SELECT _oid oid, _name relname, _schema_oid relnamespace, 0 reltype, 0 reloftype,
    10 relowner, 0 relam, 0 relfilenode, 0 reltablespace, 0 relpages, -1::FLOAT reltuples,
    0 reltoastrelid, false relhasindex, false relisshared, 'p' relpersistence,
    if(_type = 'VIEW', 'v', 'r') relkind, 0 relchecks, false relhasrules, false relhastriggers,
    false relhassubclass, false relrowsecurity, false relforcerowsecurity, true relispopulated,
    'd' relreplident, false relispartition, NULL::TEXT[] relacl, NULL::TEXT[] reloptions,
    NULL::TEXT relpartbound FROM {tables};
VIEW pg_attribute AS SELECT _oid attrelid, _column attname, _type_oid atttypid, -1 attstattarget,
    _size::INT2 attlen, _position::INT2 attnum, _is_array::INT attndims, _modifier atttypmod,
    if(_size < 0, 'x', 'p') attstorage, '' attcompression, NOT _is_nullable attnotnull,
    false atthasdef, '' attidentity, '' attgenerated, false attisdropped, true attislocal,
    0 attinhcount, 0 attcollation, NULL::TEXT[] attacl, NULL::TEXT[] attoptions,
    NULL::TEXT[] attfdwoptions FROM {columns};
VIEW pg_description AS
    SELECT _oid objoid, 1259 classoid, 0 objsubid, _comment description FROM {tables}
    WHERE _comment IS NOT NULL
    UNION ALL SELECT _oid, 1259, _position, _comment FROM {columns} WHERE _comment IS NOT NULL;
VIEW pg_type AS SELECT _oid oid, _name typname, 11 typnamespace, 10 typowner, _size::INT2 typlen,
    'b' typtype, _category typcategory, true typisdefined, ',' typdelim, 0 typrelid,
    _element typelem, _array typarray, if(_element = 0, _name, 'array_') || 'in' typinput,
    if(_element = 0, _name, 'array_') || 'recv' typreceive, false typnotnull, 0 typbasetype,
    -1 typtypmod, 0 typndims, 0 typcollation, NULL::TEXT typdefault, NULL::TEXT[] typacl
    FROM {types};
VIEW pg_database AS SELECT 1 oid, {database} datname, 10 datdba, 6 "encoding", 'c' datlocprovider,
    false datistemplate, true datallowconn, -1 datconnlimit, 0 dattablespace, 'C' datcollate,
    'C' datctype, NULL::TEXT daticulocale, NULL::TEXT[] datacl;
VIEW pg_roles AS SELECT 10 oid, {user} rolname, false rolsuper, true rolinherit,
    false rolcreaterole, false rolcreatedb, true rolcanlogin, false rolreplication,
    -1 rolconnlimit, NULL::TIMESTAMPTZ rolvaliduntil, false rolbypassrls;
VIEW pg_user AS SELECT {user} usename, 10 usesysid, false usecreatedb, false usesuper;
VIEW pg_settings AS SELECT _name "name", _value setting FROM {settings};
VIEW pg_get_keywords AS SELECT keyword_name word FROM duckdb_keywords();
VIEW pg_tables AS SELECT _schema schemaname, _name tablename, {user} tableowner,
    NULL::TEXT "tablespace", false hasindexes, false hasrules, false hastriggers, false rowsecurity
    FROM {tables} WHERE _type <> 'VIEW';
VIEW pg_views AS SELECT _schema schemaname, _name viewname, {user} viewowner, _definition definition
    FROM {tables} WHERE _type = 'VIEW';

VIEW information_schema.columns AS SELECT {database} table_catalog, _schema table_schema,
    _table table_name, _column column_name, _position ordinal_position, NULL::TEXT column_default,
    if(_is_nullable, 'YES', 'NO') is_nullable, if(_is_array, 'ARRAY', _sql_name) data_type,
    NULL::INT character_maximum_length, _precision numeric_precision, _scale numeric_scale,
    _comment column_comment, if(_sql_name LIKE 'time%', 6, NULL) datetime_precision,
    NULL::TEXT collation_name, NULL::TEXT domain_name, {database} udt_catalog,
    'pg_catalog' udt_schema, if(_is_array, '_', '') || _type_name udt_name, 'NO' is_identity,
    'NEVER' is_generated, 'NO' is_updatable FROM {columns};
VIEW information_schema.views AS SELECT {database} table_catalog, _schema table_schema,
    _name table_name, _definition view_definition, 'NO' is_updatable
    FROM {tables} WHERE _type = 'VIEW';

-- A lake has none of these, but tools ask.
EMPTY information_schema.table_constraints (constraint_catalog TEXT, constraint_schema TEXT,
    constraint_name TEXT, table_catalog TEXT, table_schema TEXT, table_name TEXT,
    constraint_type TEXT);
EMPTY information_schema.key_column_usage (constraint_catalog TEXT, constraint_schema TEXT,
    constraint_name TEXT, table_catalog TEXT, table_schema TEXT, table_name TEXT, column_name TEXT,
    ordinal_position INT, position_in_unique_constraint INT);
EMPTY information_schema.referential_constraints (constraint_catalog TEXT, constraint_schema TEXT,
    constraint_name TEXT, unique_constraint_catalog TEXT, unique_constraint_schema TEXT,
    unique_constraint_name TEXT, update_rule TEXT, delete_rule TEXT);
EMPTY pg_am (oid INT, amname TEXT, amtype TEXT);
EMPTY pg_attrdef (oid INT, adrelid INT, adnum INT2, adbin TEXT);
EMPTY pg_auth_members (roleid INT, member INT);
EMPTY pg_collation (oid INT, collname TEXT, collnamespace INT);
EMPTY pg_constraint (oid INT, conname TEXT, connamespace INT, contype TEXT, condeferrable BOOL,
    condeferred BOOL, convalidated BOOL, conrelid INT, contypid INT, conindid INT, conparentid INT,
    confrelid INT, confupdtype TEXT, confdeltype TEXT, confmatchtype TEXT, conkey INT2[],
    confkey INT2[], conbin TEXT);
EMPTY pg_depend (classid INT, objid INT, objsubid INT, refclassid INT, refobjid INT,
    refobjsubid INT, deptype TEXT);
EMPTY pg_enum (oid INT, enumtypid INT, enumsortorder FLOAT, enumlabel TEXT);
EMPTY pg_extension (oid INT, extname TEXT, extnamespace INT, extversion TEXT);
EMPTY pg_index (indexrelid INT, indrelid INT, indnatts INT2, indnkeyatts INT2, indisunique BOOL,
    indnullsnotdistinct BOOL, indisprimary BOOL, indisclustered BOOL, indisvalid BOOL,
    indisreplident BOOL, indkey INT2[], indcollation INT[], indclass INT[], indoption INT2[],
    indexprs TEXT, indpred TEXT);
EMPTY pg_indexes (schemaname TEXT, tablename TEXT, indexname TEXT, indexdef TEXT);
EMPTY pg_inherits (inhrelid INT, inhparent INT, inhseqno INT, inhdetachpending BOOL);
EMPTY pg_matviews (schemaname TEXT, matviewname TEXT, matviewowner TEXT, definition TEXT);
EMPTY pg_opclass (oid INT, opcname TEXT, opcdefault BOOL);
EMPTY pg_policy (oid INT, polname TEXT, polrelid INT, polcmd TEXT, polpermissive BOOL,
    polroles INT[], polqual TEXT, polwithcheck TEXT);
EMPTY pg_proc (oid INT, proname TEXT, pronamespace INT, proowner INT, prokind TEXT, proretset BOOL,
    prorettype INT, proargtypes INT[], proallargtypes INT[], proargmodes TEXT[],
    proargnames TEXT[]);
EMPTY pg_publication (oid INT, pubname TEXT, puballtables BOOL);
EMPTY pg_publication_namespace (oid INT, pnpubid INT, pnnspid INT);
EMPTY pg_publication_rel (oid INT, prpubid INT, prrelid INT, prqual TEXT, prattrs INT2[]);
EMPTY pg_range (rngtypid INT, rngsubtype INT, rngmultitypid INT);
EMPTY pg_rewrite (oid INT, rulename TEXT, ev_class INT, ev_enabled TEXT);
EMPTY pg_sequence (seqrelid INT, seqstart INT8, seqincrement INT8, seqmax INT8, seqmin INT8,
    seqcache INT8, seqcycle BOOL);
EMPTY pg_statistic_ext (oid INT, stxrelid INT, stxname TEXT, stxnamespace INT, stxstattarget INT,
    stxkind TEXT[]);
EMPTY pg_tablespace (oid INT, spcname TEXT);
EMPTY pg_trigger (oid INT, tgrelid INT, tgname TEXT, tgenabled TEXT, tgisinternal BOOL);

MACRO version() AS {version};
MACRO current_database() AS {database};
MACRO current_catalog() AS {database};
MACRO current_user() AS {user};
MACRO session_user() AS {user};
MACRO current_role() AS {user};
MACRO current_schema() AS {path}[1];
MACRO current_schemas(_all) AS if(_all, ['pg_catalog'], []) || {path};
MACRO current_setting(_of) AS (SELECT _value FROM {settings} WHERE lower(_name) = lower(_of));
MACRO set_config(_of, _to, _is_local) AS if(
    _to = (SELECT _value FROM {settings} WHERE lower(_name) = lower(_of)), _to,
    error('set_config() changes no setting here. Use SET.'));
MACRO pg_backend_pid() AS {process};
MACRO pg_is_in_recovery() AS false;
MACRO pg_encoding_to_char(_of) AS 'UTF8';
MACRO pg_get_userbyid(_of) AS {user};
MACRO pg_my_temp_schema() AS 0;
MACRO pg_is_other_temp_schema(_of) AS false;
MACRO pg_table_is_visible(_of) AS list_contains({visible}, _of::INT8);
MACRO pg_type_is_visible(_of) AS true;
MACRO pg_function_is_visible(_of) AS true;
MACRO pg_collation_is_visible(_of) AS true;
MACRO pg_relation_is_publishable(_of) AS false;
MACRO pg_table_size(_of) AS (SELECT _size FROM {tables} WHERE _oid = _of);
MACRO pg_total_relation_size(_of) AS (SELECT _size FROM {tables} WHERE _oid = _of);
MACRO pg_get_viewdef(_of, _pretty := true) AS (SELECT _definition FROM {tables} WHERE _oid = _of);
MACRO regclass(_of) AS (SELECT _schema || '.' || _name FROM {tables} WHERE _oid = _of);
MACRO obj_description(_of, _in := '') AS (SELECT _comment FROM {tables} WHERE _oid = _of);
MACRO shobj_description(_of, _in) AS NULL::TEXT;
MACRO col_description(_of, _at) AS (SELECT _comment FROM {columns} WHERE _oid = _of AND _position = _at);
MACRO format_type(_of, _mod) AS {type_names}[_of]
    || if(_mod >= 4, printf('(%d,%d)', (_mod::INT - 4) >> 16, (_mod::INT - 4) & 65535), '')
    || if(list_contains({arrays}, _of), '[]', '');
MACRO to_regtype(_of) AS (SELECT min(_oid) FROM {types} WHERE _of IN (_name, _sql_name));
MACRO pg_get_expr(_of, _in, _pretty := true) AS NULL::TEXT;
MACRO pg_get_constraintdef(_of, _pretty := true) AS NULL::TEXT;
MACRO pg_get_indexdef(_of, _at := 0, _pretty := true) AS NULL::TEXT;
MACRO pg_get_ruledef(_of, _pretty := true) AS NULL::TEXT;
MACRO pg_get_serial_sequence(_of, _at) AS NULL::TEXT;
MACRO pg_get_statisticsobjdef_columns(_of) AS NULL::TEXT;
MACRO pg_get_function_result(_of) AS NULL::TEXT;
MACRO pg_get_function_arguments(_of) AS NULL::TEXT;
MACRO has_table_privilege(_of, _right) AS lower(_right) = 'select',
    (_who, _of, _right) AS lower(_right) = 'select';
MACRO has_any_column_privilege(_of, _right) AS lower(_right) = 'select',
    (_who, _of, _right) AS lower(_right) = 'select';
MACRO has_schema_privilege(_of, _right) AS lower(_right) = 'usage',
    (_who, _of, _right) AS lower(_right) = 'usage';
MACRO has_database_privilege(_of, _right) AS lower(_right) = 'connect',
    (_who, _of, _right) AS lower(_right) = 'connect';
MACRO _pg_expandarray(_of) AS unnest([struct_pack(x := _x, n := _n) FOR _x, _n IN _of]);
MACRO array_upper(_of, _dimension) AS nullif(len(_of), 0);
MACRO array_lower(_of, _dimension) AS if(len(_of) > 0, 1, NULL);
MACRO quote_ident(_of) AS if(regexp_full_match(_of, '[a-z_][a-z0-9_]*'), _of,
    '"' || replace(_of, '"', '""') || '"');

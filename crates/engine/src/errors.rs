//! The error conditions of sessions and commands.

favilla_common::conditions! {
    temporary_reference(obj: Text, objName: Name, tempObj: Text, tempObjName: Name)
        = Analysis, "INVALID_TEMP_OBJ_REFERENCE", "42K0F",
        "The permanent {obj} {objName} would outlive the temporary {tempObj} {tempObjName}, which it uses.";

    invalid_master(master: Str) = Spark, "FAVILLA_INVALID_MASTER", "42K09",
        "{master} is not a master. Use local, local[N], local[*], local[N, failures], local-cluster[N, cores, MiB] or spark://HOST:PORT, with numbers above zero.";

    setting_not_found(sqlConf: Quoted) = NoSuchElement, "SQL_CONF_NOT_FOUND", "42K0I",
        "{sqlConf} is not set and has no default.";

    application_setting(key: Quoted) = Analysis, "CANNOT_MODIFY_CONFIG", "46110",
        "{key} is fixed once the application has started. Set it on the builder or with --conf.",
        docroot = favilla_common::error::parameter::DOC_ROOT;

    invalid_time_zone(confName: Text, confValue: Text) = IllegalArgument, "INVALID_CONF_VALUE.TIME_ZONE", "22022",
        "{confName} cannot be '{confValue}'. Give a region, such as Europe/Paris, or an offset, such as +01:00.";
}

{# Small expressions, each as its counterpart in Python. #}

{# A table in which each of these columns is there, if only as nulls. #}
{% macro padded(table, columns) -%}
(SELECT * FROM {{ table|table }} UNION ALL BY NAME SELECT {% for column in columns|unique %}NULL AS {{ column|name }}{{ ", " if not loop.last }}{% endfor %} WHERE false)
{%- endmacro %}

{# The text in the first of these columns that has one. #}
{% macro first_of(columns) -%}
coalesce({% for column in columns|unique %}{{ column|name }}::VARCHAR{{ ", " if not loop.last }}{% endfor %})
{%- endmacro %}

{% macro whole_id(value) -%}
regexp_replace({{ value }}::VARCHAR, {{ names.POINT_ZERO|text }}, '\1')
{%- endmacro %}

{# As `value_key`. #}
{% macro folded(value) -%}
{% set plain = "translate(%s, %s, %s)"|format(value, TYPOGRAPHY[0]|text, TYPOGRAPHY[1]|text) %}
{{ whole_id("trim(regexp_replace(replace(lower(nfc_normalize(" ~ plain ~ ")), 'ß', 'ss'), '[\\s\\p{Z}]+', ' ', 'g'))") }}
{%- endmacro %}

{# A folded text, after --same. #}
{% macro joined(key, column) -%}
{% if same(column) %}
CASE {{ key }} {% for spelling, meant in same(column).items() %}WHEN {{ spelling|text }} THEN {{ [meant]|keys }} {% endfor %}ELSE {{ key }} END
{%- else %}{{ key }}{% endif %}
{%- endmacro %}

{# Where the query holds a list's value of a column that the goals name. #}
{% macro cell(column) -%}
{{ ("cell " ~ column|column_key)|name }}
{%- endmacro %}

{% macro is_among(attribute, groups) -%}
{% set wanted = attribute.spelled(groups)|keys %}
{% if attribute.columns|length > 1 %}
list_has_any(list_append(string_split({{ attribute.label }}, {{ labels.CROSS|text }}), {{ attribute.label }}), [{{ wanted }}])
{%- else %}{{ attribute.label }} IN ({{ wanted }}){% endif %}
{%- endmacro %}

{# A mixed band counts only where it is promoted. #}
{% macro is_labelled(attribute) -%}
({{ attribute.label }} <> ''
{%- if attribute.gendered %} AND (NOT {{ is_among(attribute, ["mixed"]) }}
{%- if attribute == attributes[0] %} OR {{ is_among(attribute, policy.promote) }}{% endif %}){% endif %})
{%- endmacro %}

{% macro is_in(attribute, groups) -%}
{% set named = groups|list + policy.promote|list if attribute == attributes[0] and PROMOTED in groups else groups %}
({{ is_labelled(attribute) }} AND {{ is_among(attribute, named) }})
{%- endmacro %}

{# As `listener_hashes`, times 16^13. #}
{% macro hash(purpose) -%}
('0x' || left(md5({{ "%d:%s:"|format(rule.seed, purpose)|text }} || listener), 13))::BIGINT
{%- endmacro %}

{# Joins a number to each of some artists, as `of_artist`. #}
{% macro with_artists(values) -%}
LEFT JOIN (
        SELECT unnest([{{ values|texts }}]::VARCHAR[]) AS artist,
            unnest({{ values.values()|doubles }}) AS of_artist
    ) USING (artist)
{%- endmacro %}

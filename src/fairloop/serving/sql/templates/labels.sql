{# Ends in `known`: each listed item's id, its artist, and a column for each attribute.
   In a file, a label is a folded text; '' where the file says that there is none; and null where it says nothing. #}
{% import "parts.sql" as parts with context %}

{% macro word_of(text) %}regexp_replace({{ text }}, {{ genders.PUNCTUATION|text }}, '', 'g'){% endmacro %}

{# The label of a band whose members are listed, as `genders.stated` reads it. In the lists, '' is an unknown member. #}
{% macro band_of(key) -%}
[CASE WHEN list_contains(members, '?') OR len(members) = 0 THEN '?' WHEN len(members) = 1 THEN members[1]
                WHEN len(members) = 2 AND list_contains(members, '') THEN '' ELSE {{ genders.MIXED|text }} END
                FOR members IN [list_distinct([
                    CASE WHEN word IN ({{ genders.SETTLED|texts }}) THEN '?' WHEN word = '' THEN ''
                    {% for gender, words in genders.SPELLINGS.items() if gender != genders.MIXED %}
                    WHEN word IN ({{ words.split()|texts }}) THEN {{ gender|text }}
                    {% endfor %}
                    ELSE '?' END
                    FOR word IN [{{ word_of("regexp_replace(piece, %s, '')"|format(genders.COUNT|text)) }}
                        FOR piece IN regexp_split_to_array({{ key }}, {{ genders.BETWEEN_MEMBERS|text }})
                        IF trim(piece) <> '' AND NOT regexp_matches(piece, '[=:] *0+ *$')]
                ])]][1]
{%- endmacro %}

{% macro label_of(column, key) -%}
{% set key = parts.joined(key, column) %}
{% if column|column_key == "gender" %}
{% set word = word_of(key) %}
CASE WHEN {{ word }} IN ('unknown', {{ genders.SETTLED|texts }}) THEN ''
            {% for gender, words in genders.SPELLINGS.items() %}
            WHEN {{ word }} IN ({{ words.split()|texts }}) THEN {{ gender|text if gender else "NULL" }}
            {% endfor %}
            WHEN {{ word }} <> '' THEN {{ band_of(key) }} END
{%- else %}
CASE WHEN {{ key }} IN ('unknown', 'not applicable') THEN '' WHEN {{ key }} NOT IN ({{ spellings.NO_VALUE|texts }}) THEN {{ key }} END
{%- endif %}
{%- endmacro %}

{% for file in files %}
{% set headings = namespace(all=file.ids + file.other_ids) %}
texts_{{ loop.index }} AS (
    SELECT {{ parts.whole_id(parts.first_of(file.ids)) }} AS id,
        {% for attribute in attributes %}
        {# Crossed attributes may also stand in one column, as `Policy.groups` gives them. #}
        {% for column in attribute.columns + ([attribute.name] if attribute.columns|length > 1 else []) %}
        {% set own = [file.headings.get(column|column_key, column), column] %}
        {% set headings.all = headings.all + own %}
        {{ parts.folded(parts.first_of(own)) }} AS {{ attribute.label }}_text_{{ loop.index }},
        {% endfor %}
        {% endfor %}
        [{% for column in file.other_ids %}{{ parts.first_of([column]) }}{{ ", " if not loop.last }}{% endfor %}] AS other_ids
    FROM {{ parts.padded(file.table, headings.all) }}
),
file_{{ loop.index }} AS (
    SELECT id, other_ids
        {%- for attribute in attributes %},
        {% set label = attribute.label %}
        {% for column in attribute.columns %}
        {{ label_of(column, "%s_text_%d" % (label, loop.index)) }} AS {{ label }}_{{ loop.index }},
        {% endfor %}
        {% if attribute.columns|length == 1 %}
        {{ label }}_1 AS {{ label }}
        {%- else %}
        CASE WHEN {{ label }}_text_3 IS NOT NULL THEN replace({{ label }}_text_3, 'unlabelled', '')
            WHEN '?' IN ({{ label }}_1, {{ label }}_2) THEN '?' WHEN '' IN ({{ label }}_1, {{ label }}_2) THEN ''
            ELSE {{ label }}_1 || {{ labels.CROSS|text }} || {{ label }}_2 END AS {{ label }}
        {%- endif %}
        {%- endfor %}

    FROM texts_{{ loop.index }}
),
{% endfor %}
listed AS (
    {% if policy.mapped %}
    {% set headings = policy.map_headings %}
    {% set tracks = [headings.get("track") or headings.get("item") or headings.get("id") or "track", "track", "item"] %}
    {% set artists = [headings.get("artist") or headings.get("mbid") or headings.get("name") or "artist", "artist"] %}
    SELECT id, min(artist) AS artist, count(DISTINCT artist) AS artists
    FROM (SELECT DISTINCT id FROM given) LEFT JOIN (
        SELECT {{ parts.whole_id(parts.first_of(tracks)) }} AS id,
            nullif({{ parts.whole_id(parts.first_of(artists)) }}, '') AS artist
        FROM {{ parts.padded(tables.items or files[0].table, tracks + artists) }}
    ) USING (id) GROUP BY id
    {% else %}
    SELECT DISTINCT id, id AS artist, 1 AS artists FROM given
    {% endif %}
),
{% for file in files %}
found_{{ loop.index }} AS (
    SELECT listed.id
        {%- for attribute in attributes %},
        max({{ attribute.label }}) AS {{ attribute.label }}, count(DISTINCT nullif({{ attribute.label }}, '')) AS {{ attribute.label }}_count
        {%- endfor %}

    FROM listed JOIN file_{{ loop.index }} AS labelled ON labelled.id = listed.{{ "artist" if file.of_artists else "id" }}
    GROUP BY listed.id
),
{% endfor %}
{# The last file that says anything wins. #}
known AS (
    SELECT listed.id, listed.artist,
        {% for attribute in attributes %}
        coalesce({% for number in range(files|length, 0, -1) %}found_{{ number }}.{{ attribute.label }}, {% endfor %}'') AS {{ attribute.label }},
        {% endfor %}
        {% for file in files %}found_{{ loop.index }}.id IS NOT NULL{{ " OR " if not loop.last }}{% endfor %} AS matched
    FROM listed{% for file in files %} LEFT JOIN found_{{ loop.index }} ON found_{{ loop.index }}.id = listed.id{% endfor %}

),


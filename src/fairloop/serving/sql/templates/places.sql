{# `valued`, for the rules under which unlabelled items keep their places.
   `class` numbers the groups that the rule lifts, and then all other labelled ones. #}
{% import "parts.sql" as parts with context %}
{% set groups = rule.lifts() or [PROMOTED] %}
classed AS (
    SELECT *,
        CASE {% for group in groups %}WHEN {{ parts.is_in(attributes[0], [group]) }} THEN {{ loop.index0 }}
            {% endfor %}WHEN {{ parts.is_labelled(attributes[0]) }} THEN {{ groups|length }} END AS class
    FROM kept
),
counted AS (
    SELECT *, class IS NOT NULL AS moves,
        count(class) OVER (PARTITION BY list ORDER BY place) AS old_place,
        row_number() OVER (PARTITION BY list, class ORDER BY place) AS nth
    FROM classed
),
valued AS (
    SELECT *,
    {% if rule.kind == "none" %}
        0
    {% elif rule.kind == "shift" %}
        CASE class WHEN 0 THEN {{ rule.places|double }} ELSE 0 END - old_place
    {% elif rule.kind == "offsets" %}
        {{ "score" if rule.by_score else "1 / log2(place + 1)" }}
        {% if rule.shape %}
        + {{ rule.unit|double }} * coalesce(of_artist, {{ rule.shape.others|doubles }}[class + 1])
        {% endif %}
        + CASE class
            {% for group in rule.offsets %}
            WHEN {{ loop.index0 }} THEN CASE WHEN {{ parts.hash(group.group) }} / pow(16, 13) < {{ group.fraction|double }}
                THEN {{ group.offset|double }} ELSE {{ group.otherwise|double }} END
            {% endfor %}
            ELSE 0 END
    {% else %}
        {# The nth promoted item is due at some labelled place, and so follows that many others, less n. #}
        -CASE WHEN class > 0 THEN nth ELSE 0.5 - nth +
        {% if rule.kind == "balanced" %}
            2 * nth - 1
        {% elif rule.kind == "minimums" %}
            least(old_place, nullif(list_position({{ rule.minimums|list }}, nth), 0))
        {% else %}
            {% set share = rule.shares.values()|first %}
            least(old_place, (nth::HUGEINT * {{ share.denominator }} + {{ share.numerator }} - 1) // nullif({{ share.numerator }}, 0))
        {% endif %}
        END
    {% endif %}
        AS value
    FROM counted {{ parts.with_artists(rule.shape.artists) if rule.kind == "offsets" and rule.shape }}
),


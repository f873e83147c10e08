select 1 as wrong where {{ ref('large').identifier != 'large' }}
